"""What a plugin gives the agent with its files and not by `register`, and whether its provider is the one in use."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import agent
from .agent import hermes, settings
from .withheld import ASK_AUTHOR, Withheld

# The kind of item, its name, and why the agent cannot use it.
Finding = tuple[str, str, Withheld | None]


def survey(name: str, entry: dict[str, Any], home: Path) -> Iterator[Finding]:
    parts = entry.get("parts", {})
    if parts.get("dashboard"):
        yield _dashboard(name, home / "plugins" / name / "dashboard")
    if parts.get("has_desktop_part"):
        yield "desktop-part", name, None
    if parts.get("has_languages"):
        yield from _languages(declared_name(name, entry))
    if parts.get("is_portable"):
        yield from _portable(declared_name(name, entry))


def declared_name(name: str, entry: dict[str, Any]) -> str:
    """What Hermes calls the plugin. For a folder, that is the name in its own manifest."""
    declared = entry["about"].get("name") if "whole" in entry else None
    return declared if isinstance(declared, str) else name


def not_chosen(key: tuple[str, str], name: str) -> Withheld | None:
    section, setting = key
    chosen = (settings().get(section) or {}).get(setting) or ""
    if chosen == name:
        return None
    reason = f"{section}.{setting} is `{chosen}`" if chosen else f"{section}.{setting} does not name it"
    fix = f"to use it, add `{setting} = {json.dumps(name)}` under [config.{section}] in hermesctl.toml"
    return Withheld("switched-off", reason, fix)


def _dashboard(plugin: str, folder: Path) -> Finding:
    """Importing the dashboard's own code would start every plugin's API in the gateway, so this repeats its rules."""
    try:
        manifest = json.loads((folder / "manifest.json").read_bytes())
        name = str(manifest.get("name", plugin))
        script = str(manifest.get("entry", "dist/index.js"))
        # Its desktop part calls that, and it has no page of its own.
        has_only_api = (folder / str(manifest.get("api"))).is_file() and (
            not manifest.get("entry") or bool((manifest.get("tab") or {}).get("hidden"))
        )
    except (OSError, ValueError, AttributeError) as error:
        return "dashboard-tab", plugin, Withheld("ignored", agent.describe(error), ASK_AUTHOR)
    withheld = None
    if name in ((settings().get("dashboard") or {}).get("hidden_plugins") or []):
        withheld = Withheld("switched-off", "dashboard.hidden_plugins has it", "take that out of config.yaml")
    elif not (folder / script.partition("?")[0]).is_file() and not has_only_api:
        withheld = Withheld("check", f"it has no {script}", f"build it in {folder}, as its README says")
    return "dashboard-tab", name, withheld


def _languages(plugin: str) -> Iterator[Finding]:
    try:
        packs = hermes("agent.i18n_layers").registered_packs()
    except ImportError:
        return
    for language in sorted({pack.lang for pack in packs if pack.source == f"plugin:{plugin}"}):
        yield "language", language, None


def _portable(plugin: str) -> Iterator[Finding]:
    manager = hermes("hermes_cli.plugins").get_plugin_manager()
    loaded = manager._plugins.get(plugin)
    if loaded is None or not loaded.enabled:
        return
    for skill in manager.list_plugin_skills(loaded.manifest.skill_namespace):
        yield "skill", skill, None
    owners = manager.get_portable_mcp_server_plugins()
    servers = {name: it for name, it in manager.get_portable_mcp_servers().items() if owners.get(name) == plugin}
    for server in agent.mcp_servers(servers):
        fix = "see what the plugin's documentation says that it needs"
        withheld = None if server["state"] == "working" else Withheld("check", server["detail"], fix)
        yield "mcp-server", server["name"], withheld
