"""The declared skills and scheduled jobs, asked of Hermes's own code."""

import collections
import contextlib
import json
import re
from pathlib import Path
from typing import Any

from .agent import describe, hermes

Status = dict[str, str | None]


def _status(state: str, detail: str | None = None) -> Status:
    return {"state": state, "detail": detail}


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes())


class DeclaredParts:
    """These change under a running gateway, so they are those of the generation that is in place now."""

    def __init__(self, state: Path) -> None:
        self._state = state
        self._has_seen_skills = False
        self._skills_mark: object = None

    def survey(self, is_asked: bool) -> dict[str, Any]:
        try:
            name = _read(self._state / "current.json")["generation"]
            generation = _read(self._state / "generations" / name / "generation.json")
        except (OSError, ValueError, LookupError):
            return {}
        archives = generation.get("archives", {})
        skills = {part: it for part, it in archives.items() if part.startswith("skills.")}
        self._has_seen_skills |= bool(skills)
        parts: dict[str, Status] = {}
        try:
            if self._has_seen_skills and (is_asked or self._skills_mark != skills):
                _forget_skills()
            parts.update(_skills({part: self._state.parent / it["path"] for part, it in skills.items()}))
        except Exception as error:
            parts.update(dict.fromkeys(skills, _status("installed", f"Hermes cannot be asked: {describe(error)}")))
        is_lacking = any(it["state"] == "failing" for it in parts.values())
        self._skills_mark = None if is_lacking else skills
        for label, job in generation.get("jobs", {}).items():
            try:
                parts[f"cron.{label}"] = _job(job["name"])
            except Exception as error:
                parts[f"cron.{label}"] = _status("installed", f"Hermes cannot be asked: {describe(error)}")
        return {"generation": name, "parts": parts}


def _forget_skills() -> None:
    """Hermes keeps its lists of skills, and clears them like this when the agent writes one."""
    hermes("agent.prompt_builder").clear_skills_system_prompt_cache()
    with contextlib.suppress(Exception):
        hermes("agent.skill_commands").scan_skill_commands()


def _skills(folders: dict[str, Path]) -> dict[str, Status]:
    """A skill works if the list that the model gets has it."""
    if not folders:
        return {}
    utilities = hermes("agent.skill_utils")
    headers = {}
    for path in utilities.iter_skill_index_files(hermes("hermes_constants").get_hermes_home() / "skills", "SKILL.md"):
        with contextlib.suppress(OSError, ValueError):
            headers[path.parent.resolve()] = utilities.parse_frontmatter(path.read_text(encoding="utf-8"))[0]
    names = {folder: str(header.get("name") or folder.name) for folder, header in headers.items()}
    folders_by_name = collections.defaultdict(list)
    for folder, name in names.items():
        folders_by_name[name].append(folder)
    prompt = hermes("agent.prompt_builder").build_skills_system_prompt()
    disabled = utilities.get_disabled_skill_names()
    conditions = [getattr(utilities, f"skill_matches_{it}", None) for it in ("platform", "environment", "apps")]

    def status(folder: Path) -> Status:
        if folder not in names:
            return _status("failing", "Hermes does not find it in its `skills`")
        name = names[folder]
        if {name, folder.name} & disabled:
            return _status("off", "skills.disabled in config.yaml names it")
        if not all(matches(headers[folder]) for matches in conditions if matches):
            return _status("off", "it is for another kind of machine")
        if others := [it for it in folders_by_name[name] if it != folder]:
            return _status("failing", f"the skill in {others[0]} is called `{name}` too")
        if not re.search(rf"^ +- {re.escape(name)}(:|$)", prompt, re.MULTILINE):
            return _status("failing", "it is not among the skills that the model is told of")
        return _status("live")

    return {part: status(folder.resolve()) for part, folder in folders.items()}


def _job(name: str) -> Status:
    scheduler = hermes("cron.jobs")
    jobs = [it for it in scheduler.list_jobs() if it["name"] == name]
    for job in jobs:
        if job.get("next_run_at"):
            continue
        if not scheduler.compute_next_run(job["schedule"]):
            return _status("failing", "Hermes finds no time at which it is due")
        # This works the time out now. The scheduler would at its next look, and might miss that minute.
        scheduler.update_job(job["id"], {})
    if not jobs:
        return _status("installed", "Hermes's scheduler does not have it")
    # The job runs all the same, so the detail of a live job is what it lacks.
    return _status("live", _unknown_platform(jobs[0]) or _unknown_skill(jobs[0]))


def _unknown_platform(job: dict[str, Any]) -> str | None:
    for target in str(job.get("deliver") or "local").split(","):
        name = target.partition(":")[0].strip().lower()
        if name in ("", "local", "origin", "all") or "-" in name:
            continue
        try:
            hermes("gateway.config").Platform(name)
        except ValueError:
            return f"delivers to `{name}`, which is no platform of this Hermes"
    return None


def _unknown_skill(job: dict[str, Any]) -> str | None:
    # A name with a colon is that of a plugin's skill.
    wanted = {Path(name).name for name in job.get("skills") or [] if ":" not in name}
    if not wanted:
        return None
    utilities = hermes("agent.skill_utils")
    for folder in utilities.get_all_skills_dirs():
        for path in utilities.iter_skill_index_files(folder, "SKILL.md"):
            wanted.discard(path.parent.name)
            with contextlib.suppress(OSError, ValueError):
                wanted.discard(str(utilities.parse_frontmatter(path.read_text(encoding="utf-8"))[0].get("name")))
            if not wanted:
                return None
    return f"runs without the skill `{min(wanted)}`, which Hermes does not have"


class JobRuns:
    """Counts each job's failures in a row, since Hermes records only how its last run went."""

    def __init__(self, state: Path) -> None:
        self._jobs_file = state.parent / "cron" / "jobs.json"
        # A job may run more seldom than the gateway restarts.
        self._notes = state / "run" / "job-runs.json"
        self._written: int | None = None
        self._runs: dict[str, Any] = {}
        with contextlib.suppress(OSError, ValueError, TypeError, LookupError, AttributeError):
            self._runs = {key: _run(it["at"], int(it["failed_in_a_row"])) for key, it in _read(self._notes).items()}

    def look(self) -> dict[str, Any]:
        with contextlib.suppress(OSError, ValueError, TypeError, LookupError):
            written = self._jobs_file.stat().st_mtime_ns
            if written != self._written:
                runs = {job["id"]: self._after(job) for job in _read(self._jobs_file)["jobs"] if _has_failed(job)}
                self._written = written
                if runs != self._runs:
                    self._runs = runs
                    self._notes.write_text(json.dumps(runs), encoding="utf-8")
        return self._runs

    def _after(self, job: dict[str, Any]) -> dict[str, Any]:
        earlier = self._runs.get(job["id"], _run(None, 0))
        is_new = earlier["at"] != job.get("last_run_at")
        return _run(job.get("last_run_at"), earlier["failed_in_a_row"] + is_new)


def _run(at: str | None, failed_in_a_row: int) -> dict[str, Any]:
    return {"at": at, "failed_in_a_row": failed_in_a_row}


def _has_failed(job: dict[str, Any]) -> bool:
    return bool(job.get("last_error") or job.get("last_delivery_error"))
