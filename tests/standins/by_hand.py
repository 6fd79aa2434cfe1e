"""Installs a plugin's folder as its user would without hermesctl: copies it, and turns it on in config.yaml.

Its arguments are the checkout and the plugin's folder in it. It prints the dependencies that the plugin declares.
With one argument, it turns on the plugins of that installed package.
Each key that a plugin requires gets a made-up value.
"""

import importlib.metadata
import json
import os
import shutil
import sys
import tomllib
from pathlib import Path

from hermes_cli.config import load_config, save_config
from ruamel.yaml import YAML

PLUGINS = Path(os.environ["HERMES_HOME"]) / "plugins"
SLOTS = {"MemoryProvider": "memory", "register_memory_provider": "memory", "CronScheduler": "cron"}


def read(path):
    return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""


def copy(checkout, folder, name, manifest):
    target = PLUGINS / ("model-providers" if manifest.get("kind") == "model-provider" else "") / name
    source = checkout if folder.name == ".hermes-plugin" else folder
    shutil.copytree(source, target, symlinks=True, ignore=shutil.ignore_patterns(".git", "__pycache__"))
    for example in target.glob("?*.example"):
        if not example.with_suffix("").exists():
            shutil.copy(example, example.with_suffix(""))
    # A repository of several plugins has its users copy the files that they share.
    for shared in folder.parent.glob("*.py") if folder != checkout else ():
        if shared.name in read(folder / "__init__.py"):
            shutil.copy(shared, PLUGINS)


def turn_on(name, tab, manifest, code):
    config = load_config()
    is_exclusive = manifest.get("kind", "exclusive") in ("exclusive", "memory")
    slots = {slot for word, slot in SLOTS.items() if word in code[:8192]}
    for slot in slots:
        section = config.setdefault(slot, {})
        if is_exclusive or not section.get("provider"):
            section["provider"] = name
    names = [] if (slots and is_exclusive) or manifest.get("kind") == "model-provider" else [name]
    config.setdefault("plugins", {}).setdefault("enabled", []).extend(names + ([tab] if tab else []))
    save_config(config)


def parsed(text):
    """Hermes finds a provider whatever its manifest has."""
    try:
        return YAML(typ="safe").load(text) or {}
    except Exception:
        return {}


def give_keys(manifest):
    """A platform gets none, since it could not connect with them."""
    required = [] if manifest.get("kind") == "platform" else manifest.get("requires_env") or []
    names = [it.get("name") if isinstance(it, dict) else it for it in required]
    with (PLUGINS.parent / ".env").open("a") as file:
        file.writelines(f"{name}={'http://127.0.0.1:9' if 'URL' in name else 'made-up-value'}\n" for name in names)


def turn_on_package(package):
    distribution = importlib.metadata.distribution(package)
    config = load_config()
    for entry in distribution.entry_points:
        module = Path(distribution.locate_file(entry.module.replace(".", "/")))
        code = read(module / "__init__.py") or read(module.with_suffix(".py"))
        if entry.group == "hermes_agent.plugins":
            config.setdefault("plugins", {}).setdefault("enabled", []).append(entry.name)
        if entry.group == "hermes_agent.memory_providers" or (
            entry.group == "hermes_agent.plugins" and "register_memory_provider" in code
        ):
            config.setdefault("memory", {})["provider"] = entry.name
        if entry.group.startswith("hermes_agent."):
            give_keys(parsed(read(module / "plugin.yaml")))
    save_config(config)


def main():
    if len(sys.argv) == 2:
        return turn_on_package(sys.argv[1])
    checkout = Path(sys.argv[1])
    folder = checkout / sys.argv[2]
    manifest = parsed(read(folder / "plugin.yaml")) or json.loads(read(folder / "plugin.json") or "{}")
    tab = json.loads(read(folder / "dashboard" / "manifest.json") or "{}").get("name")
    name = manifest.get("name") or tab or folder.name
    copy(checkout, folder, name, manifest)
    turn_on(name, tab, manifest, read(folder / "__init__.py"))
    give_keys(manifest)
    project = tomllib.loads(read(folder / "pyproject.toml")).get("project", {})
    listed = (manifest.get("pip_dependencies") or []) + (manifest.get("python_dependencies") or [])
    needs = project.get("dependencies", listed) if (folder / "plugin.yaml").exists() else []
    return print(json.dumps([need for need in needs if not need.startswith("hermes-agent") and "@" not in need]))


main()
