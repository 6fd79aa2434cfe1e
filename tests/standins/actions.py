"""Runs a GitHub workflow's jobs in order, in the working folder, as far as our workflows need.

    actions.py WORKFLOW CONTEXT

CONTEXT is JSON with `github`, `inputs`, `vars`, `secrets`, and the secrets of each of the `environments`. Each `run`
step is really run. Of the actions, those for artifacts copy files, and the one for PyPI lists them in `on-pypi`.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

REFERENCE = r"\b(github|inputs|vars|secrets|runner|steps|needs)\b(\.[\w*-]+)*"
PASSED_OVER = ("actions/checkout@", "actions/setup-python@", "astral-sh/setup-uv@")


def look_up(path, value):
    """A `*` takes each of a table's values."""
    if not path:
        return value or ""
    if path[0] == "*":
        return [look_up(path[1:], it) for it in value.values()]
    return look_up(path[1:], (value or {}).get(path[0]))


def evaluate(expression, context):
    """GitHub's expressions are close enough to Python's to be rewritten as those."""
    python = re.sub(REFERENCE, lambda it: f"get('{it[0]}')", expression)
    functions = {
        "get": lambda path: look_up(path.split("."), context),
        "always": lambda: True,
        "toJSON": json.dumps,
        "contains": lambda items, item: item in items,
        "join": lambda items, separator: separator.join(items),
    }
    python = re.sub(r"!(?!=)", " not ", python)
    return eval(python.replace("&&", " and ").replace("||", " or ").strip(), functions)


def fill(table, context):
    def fill_one(text):
        return re.sub(r"\$\{\{(.*?)\}\}", lambda found: evaluate(found[1], context), str(text))

    return {name: fill_one(value) for name, value in (table or {}).items()}


def use(action, options, workspace, artifacts):
    if action.startswith("actions/upload-artifact@"):
        shutil.copytree(workspace / options["path"], artifacts / options["name"])
    elif action.startswith("actions/download-artifact@"):
        shutil.copytree(artifacts / options["name"], workspace / options["path"])
    elif action.startswith("pypa/gh-action-pypi-publish@"):
        Path("../on-pypi").write_text(" ".join(path.name for path in (workspace / "dist").iterdir()))
    elif not action.startswith(PASSED_OVER):
        sys.exit(f"there is no stand-in for {action}")


def run_job(workflow, job, given, artifacts):
    runner = Path(tempfile.mkdtemp(dir=artifacts))
    workspace = runner / "workspace"
    workspace.mkdir()
    secrets = given["secrets"] | given["environments"].get(job.get("environment"), {})
    context = given | {"secrets": secrets, "runner": {"temp": str(runner)}, "steps": {}}
    files = {name: runner / name for name in ("GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_STEP_SUMMARY")}
    files["GITHUB_PATH"].touch()
    result = "success"
    for step in job["steps"]:
        if result == "failure" or not evaluate(step.get("if", "always()"), context):
            continue
        if step.get("uses", "").startswith("actions/checkout@"):
            shutil.copytree(".", workspace, dirs_exist_ok=True)
        if "uses" in step:
            use(step["uses"], fill(step.get("with"), context), workspace, artifacts)
            continue
        files["GITHUB_OUTPUT"].write_text("")
        path = [*files["GITHUB_PATH"].read_text().splitlines(), os.environ["PATH"]]
        env = os.environ | files | fill(workflow.get("env"), context) | fill(step.get("env"), context)
        env |= {"RUNNER_TEMP": runner, "GITHUB_REF_NAME": given["github"]["ref_name"], "PATH": ":".join(path)}
        env |= {"UV_TOOL_DIR": runner / "tools", "UV_TOOL_BIN_DIR": runner / "bin"}
        if subprocess.run(["bash", "-e", "-c", step["run"]], cwd=workspace, env=env, check=False).returncode:
            result = "failure"
        outputs = dict(line.split("=", 1) for line in files["GITHUB_OUTPUT"].read_text().splitlines())
        context["steps"][step.get("id")] = {"outputs": outputs}
    return {"result": result, "outputs": fill(job.get("outputs"), context)}


def main():
    workflow = yaml.safe_load(Path(sys.argv[1]).read_text())
    given = json.loads(sys.argv[2])
    ended = {}
    with tempfile.TemporaryDirectory() as artifacts:
        for name, job in workflow["jobs"].items():
            needs = job.get("needs", [])
            given["needs"] = {other: ended[other] for other in ([needs] if isinstance(needs, str) else needs)}
            may_run = "always()" in job.get("if", "") or all(
                it["result"] == "success" for it in given["needs"].values()
            )
            if may_run and evaluate(job.get("if", "always()"), given):
                print(f"billed: {name}", flush=True)
                ended[name] = run_job(workflow, job, given, Path(artifacts))
            else:
                ended[name] = {"result": "skipped", "outputs": {}}
    sys.exit(any(job["result"] == "failure" for job in ended.values()))


main()
