"""What one plugin gives the agent, by Hermes's own registries; and for what it registered in vain, why."""

import contextlib
import inspect
import logging
import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from . import schemas
from .agent import NoAnswerError, describe, hermes, platforms, settings, within
from .calls import PROVIDERS, Registration, Registrations
from .parts import Finding, declared_name, not_chosen
from .tally import Counted
from .withheld import ASK_AUTHOR, Withheld

CHECK_SECONDS = 10


class PlatformLog(logging.Filter):
    """Hermes only logs why it made no adapter for a platform. This keeps the last such line for each label."""

    def __init__(self) -> None:
        super().__init__()
        self.complaints: dict[str, tuple[str, bool]] = {}
        logging.getLogger("gateway.platform_registry").addFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        with contextlib.suppress(Exception):
            if record.levelno >= logging.WARNING and isinstance(record.args, tuple):
                self.complaints[str(record.args[0])] = (record.getMessage(), bool(record.exc_info))
        return True


def survey(
    name: str, entry: dict[str, Any], registrations: Registrations | None, log: PlatformLog, providers: Any
) -> Iterator[Finding]:
    """What the plugin's code gives the agent. `providers` is the runtime's module of that name."""
    if entry["kind"] not in ("general", "files"):
        yield "provider", f"{entry['kind']}:{name}", None
    optional = entry.get("optional", {}).get("kind")
    # A context engine is among what `register` gives.
    if optional and optional != "context":
        yield "provider", f"{optional}:{name}", _guarded(_optional_provider, name, optional, providers)
    if registrations is None:
        return
    _adopt_direct_tools(name, entry, registrations)
    checks: dict[int, Withheld | None] = {}
    for made in list({(it.kind, it.name): it for it in registrations.made}.values()):
        withheld = _guarded(_examine, declared_name(name, entry), made, log, checks)
        if made.kind == "context_engine" and not withheld:
            withheld = not_chosen(("context", "engine"), name) and not_chosen(("context", "engine"), made.name)
        if made.kind in (*PROVIDERS, "context_engine"):
            yield "provider", f"{made.kind}:{made.name}", withheld
        else:
            yield made.kind, made.name, withheld


def report(entry: dict[str, Any], findings: list[Finding]) -> dict[str, Any]:
    found: dict[str, Any] = {"provides": [], "withheld": [], "unset": _unset(_required_variables(entry))}
    for kind, name, withheld in findings:
        item = {"kind": kind, "name": name, **(vars(withheld) if withheld else {})}
        found["withheld" if withheld else "provides"].append(item)
    return found


def _guarded(examine: Callable[..., Withheld | None], *arguments: Any) -> Withheld | None:
    try:
        return examine(*arguments)
    except Exception as error:
        return Withheld("unknown", describe(error), "see whether `hermesctl doctor` can tell later")


def _optional_provider(name: str, kind: str, providers: Any) -> Withheld | None:
    slot = providers.SLOTS[kind]
    if withheld := not_chosen(slot.key, name):
        return withheld
    provider = within(CHECK_SECONDS, lambda: slot.load(name))
    if provider is None:
        return Withheld("failed", f"Hermes finds no {kind} provider in it", "see why with `hermesctl logs`")
    return _failed_check(lambda: providers.is_available(provider))


def names_in_hermes(entries: dict[str, Any]) -> Iterator[str]:
    """All the names under which `plugins.enabled` may have these plugins."""
    for name, entry in list(entries.items()):
        yield declared_name(name, entry)
        yield (entry.get("parts", {}).get("dashboard") or {}).get("name") or name


def _loaded(name: str, entry: dict[str, Any]) -> Any:
    """Hermes's record of the plugin, if it has one. A plugin in a subfolder has its path for a key."""
    inner = entry.get("whole", {}).get("inner", "").rstrip("/")
    return _manager()._plugins.get(f"{name}/{inner}" if inner else declared_name(name, entry))


def _manager() -> Any:
    return hermes("hermes_cli.plugins").get_plugin_manager()


def wait_for_loading() -> None:
    """While Hermes reloads its plugins, its registries are half empty."""
    with getattr(_manager(), "_discovery_lock", contextlib.nullcontext()):
        pass


def refusals(entries: dict[str, Any]) -> dict[str, dict[str, str]]:
    """Hermes's own reason for each of these plugins that it has not loaded."""
    records = {name: _loaded(name, entry) for name, entry in list(entries.items())}
    return {name: {"error": str(record.error)} for name, record in records.items() if record and record.error}


def in_plugin_host(name: str, entry: dict[str, Any]) -> Registrations | None:
    """What a plugin has registered from Hermes's plugin host, by Hermes's own account. `None` if it is not there."""
    manager = _manager()
    loaded = _loaded(name, entry) if entry["kind"] == "general" else None
    if getattr(manager, "_plugin_host_instance", None) is None or loaded is None or not loaded.enabled:
        return None
    registrations = Registrations(name)
    registry = hermes("tools.registry").registry
    for tool in loaded.tools_registered:
        registrations.made.append(Registration("tool", tool, getattr(registry.get_entry(tool), "handler", None)))
    others = {
        "hook": loaded.hooks_registered,
        "middleware": loaded.middleware_registered,
        "command": loaded.commands_registered,
        "skill": manager.list_plugin_skills(loaded.manifest.name),
    }
    registrations.made += [Registration(kind, item) for kind, items in others.items() for item in items]
    return registrations


def _examine(plugin: str, made: Registration, log: PlatformLog, checks: dict[int, Withheld | None]) -> Withheld | None:
    if made.kind == "tool":
        return _tool(made, checks)
    if made.kind == "platform":
        return _platform(made.name, log)
    if made.kind in ("hook", "middleware"):
        valid = getattr(hermes("hermes_cli.plugins"), "VALID_HOOKS" if made.kind == "hook" else "VALID_MIDDLEWARE")
        never = Withheld("ignored", "this Hermes never calls one of that name", f"update Hermes, or {ASK_AUTHOR}")
        return None if made.name in valid else never
    if made.kind in ("command", "cli-command"):
        return _command(plugin, made)
    if made.kind == "skill":
        is_taken = made.name in _manager().list_plugin_skills(plugin)
    elif made.kind == "context_engine":
        is_taken = _manager()._context_engine is made.value
    else:
        is_taken = hermes(f"agent.{made.kind}_registry").get_provider(made.name) is made.value
        if is_taken and hasattr(made.value, "is_available"):
            return _failed_check(made.value.is_available)
    return None if is_taken else Withheld("ignored", "Hermes did not take it", "see why with `hermesctl logs`")


def _command(plugin: str, made: Registration) -> Withheld | None:
    if made.kind == "command":
        registered = _manager()._plugin_commands.get(made.name.lower().strip().lstrip("/").replace(" ", "-"))
    else:
        registered = _manager()._cli_commands.get(made.name)
    owner = (registered or {}).get("plugin")
    if owner == plugin:
        return None
    return _taken(f"the plugin {owner}" if owner else None)


def _taken(rival: str | None) -> Withheld:
    if rival is None:
        return Withheld("taken", "Hermes has one of its own by that name", ASK_AUTHOR)
    return Withheld("taken", f"{rival} has one by the same name", "keep one of the two, or ask an author to rename it")


def _adopt_direct_tools(name: str, entry: dict[str, Any], registrations: Registrations) -> None:
    """Finds the tools that the plugin gave to Hermes's registry itself, and not through its context."""
    with contextlib.suppress(Exception):
        is_folder = "whole" in entry
        package = _loaded(name, entry).module.__name__ if is_folder else re.split(r"[.:]", entry["target"])[0]
        for tool in hermes("tools.registry").registry._snapshot_entries():
            module = f"{getattr(tool.handler, '__module__', '')}."
            if type(tool.handler) is not Counted and module.startswith(f"{package}."):
                tool.handler = registrations.count("tool", tool.name, tool.handler)
                registrations.made.append(Registration("tool", tool.name, tool.handler))


def _tool(made: Registration, checks: dict[int, Withheld | None]) -> Withheld | None:
    # Hermes registers its own tools only as the first turn begins, and one of them may then take the name.
    hermes("model_tools")
    tool = hermes("tools.registry").registry.get_entry(made.name)
    if tool is None:
        return Withheld("ignored", "it is not in Hermes's registry any more", "see why with `hermesctl logs`")
    if tool.handler is not made.value and _origin(tool.handler) != _origin(made.value):
        return _taken(_owner_of(tool))
    if not isinstance(tool.schema, Mapping) or not callable(tool.handler):
        return Withheld("ignored", "its schema is not a mapping, or its handler is not a function", ASK_AUTHOR)
    if switched_off := _switched_off(tool):
        return switched_off
    if tool.check_fn is not None and id(tool.check_fn) not in checks:
        checks[id(tool.check_fn)] = _failed_check(tool.check_fn)
    if failed := checks.get(id(tool.check_fn)):
        return _missing_variables(tool.requires_env) or failed
    # Hermes may add to a schema as it offers the tool.
    flaw = None if getattr(tool, "dynamic_schema_overrides", None) else schemas.flaw(tool.schema)
    return Withheld("bad-schema", flaw, ASK_AUTHOR) if flaw else None


def _origin(handler: Any) -> object:
    """Hermes imports a plugin again to get its memory provider, and the second copy may register the same tools."""
    own = inspect.unwrap(handler)
    code = getattr(getattr(own, "func", own), "__code__", None)
    return (code.co_filename, code.co_firstlineno) if code else id(own)


def _owner_of(tool: Any) -> str | None:
    """`None` for Hermes itself."""
    if tool.toolset.startswith("mcp-"):
        return f"the MCP server {tool.toolset.removeprefix('mcp-')}"
    module = str(getattr(tool.handler, "__module__", ""))
    if module.startswith("tools."):
        return None
    owners = [name for name, plugin in _manager()._plugins.items() if tool.name in plugin.tools_registered]
    rivals = [name for name, it in Registrations.by_plugin.items() if any(m.value is tool.handler for m in it.made)]
    return f"the plugin {(rivals or owners or [module])[0]}"


def _switched_off(tool: Any) -> Withheld | None:
    config = settings()
    resolve = hermes("toolsets").resolve_toolset
    disabled = (config.get("agent") or {}).get("disabled_toolsets") or []
    for toolset in map(str, disabled if isinstance(disabled, list) else [disabled]):
        if toolset == tool.toolset or (not toolset.startswith("hermes-") and tool.name in resolve(toolset)):
            reason = f"agent.disabled_toolsets has its toolset, `{toolset}`"
            return Withheld("switched-off", reason, "take that out of config.yaml")
    choose = hermes("hermes_cli.tools_config")._get_platform_tools
    enabled = {toolset for platform in platforms() for toolset in choose(config, platform)}
    if any(tool.name in resolve(toolset) for toolset in sorted(enabled, key=lambda it: it != tool.toolset)):
        return None
    if tool.toolset in enabled:
        return Withheld("ignored", f"Hermes lets no plugin add to its toolset `{tool.toolset}`", ASK_AUTHOR)
    reason = f"its toolset `{tool.toolset}` is not turned on for {', '.join(platforms())}"
    return Withheld("switched-off", reason, "turn it on with `hermes tools`, or list it under platform_toolsets")


def _failed_check(check: Any) -> Withheld | None:
    """The function is called directly. Through Hermes's cache, our answer would decide the next turn's tools."""
    try:
        if within(CHECK_SECONDS, check):
            return None
        reason = "its own check says that it is not available"
    except NoAnswerError:
        raise
    except BaseException as error:
        reason = f"its own check raised {describe(error)}"
    return Withheld("check", reason, "see what the plugin's documentation says that it needs")


def _required_variables(entry: dict[str, Any]) -> list[object]:
    listed = entry["about"].get("requires_env")
    return [it.get("name") if isinstance(it, dict) else it for it in listed] if isinstance(listed, list) else []


def _unset(names: Any) -> list[str]:
    """Hermes reads `.env` again for each turn, so a variable that is only there so far counts as set."""
    stored = hermes("hermes_cli.config").get_env_value
    return [name for name in names or [] if isinstance(name, str) and not (os.environ.get(name) or stored(name))]


def _missing_variables(names: Any) -> Withheld | None:
    missing = _unset(names)
    if not missing:
        return None
    fix = f'add `{missing[0]} = {{ env = "{missing[0]}" }}` under [env] in hermesctl.toml, or put it in .env'
    return Withheld("missing-variable", f"{' and '.join(missing)} {'is' if len(missing) == 1 else 'are'} not set", fix)


def _platform(name: str, log: PlatformLog) -> Withheld | None:
    """Why it would not be connected. Whether it is, hermesctl reads in Hermes's state file."""
    entry = hermes("gateway.platform_registry").platform_registry.get(name)
    if entry is None:
        return Withheld("ignored", "Hermes did not take it", "see why with `hermesctl logs`")
    chosen = (settings().get("platforms") or {}).get(name)
    if isinstance(chosen, dict) and chosen.get("enabled") is False:
        return Withheld("switched-off", f"platforms.{name}.enabled is false", "turn it on in config.yaml")
    complaint, has_raised = log.complaints.get(entry.label, ("", False))
    if missing := _missing_variables(entry.required_env):
        return missing
    if has_raised:
        return Withheld("failed", complaint, ASK_AUTHOR)
    is_configured = bool(entry.required_env) or (isinstance(chosen, dict) and chosen.get("enabled") is True)
    if is_configured and (failed := _failed_check(entry.check_fn)):
        return Withheld("failed", f"it is configured, but {failed.reason}", entry.install_hint or failed.fix)
    reason = complaint or "Hermes did not start it: it is not configured, or its own check says that it cannot run"
    return Withheld("not-started", reason, entry.install_hint or "configure it, as with `hermes gateway setup`")
