"""The agent's own parts, asked of Hermes's own code: its config, its model, MCP servers, and the other plugins."""

import contextlib
import contextvars
import importlib
import importlib.util
import inspect
import shutil
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .errors import is_unreachable

Part = dict[str, Any]

MODEL_SECONDS = 20
PROMPT = "This is an automatic health check. Use no tool, and reply with the one word OK."
# What Hermes records as the error of a plugin that it never tried to load.
NOT_TRIED = ("not enabled", "disabled via config", "exclusive plugin")


def hermes(module: str) -> Any:
    return importlib.import_module(module)


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def within(seconds: float, function: Callable[[], Any]) -> Any:
    """Runs a function that may hang, on a thread that is left behind if it does."""
    outcome: dict[str, Any] = {}

    def run() -> None:
        try:
            outcome["result"] = function()
        except BaseException as error:
            outcome["error"] = error

    # The context says which profile Hermes is to answer for.
    thread = threading.Thread(target=contextvars.copy_context().run, args=(run,), name="hermesctl-probe", daemon=True)
    thread.start()
    thread.join(seconds)
    if thread.is_alive():
        raise NoAnswerError(f"no answer in {seconds:g}s")
    if "error" in outcome:
        raise outcome.pop("error")
    return outcome["result"]


class NoAnswerError(Exception):
    pass


def part(kind: str, state: str, detail: object = None, name: str = "", is_transient: bool = False) -> Part:
    text = None if detail is None else " ".join(str(detail).split())[:400]
    return {"kind": kind, "name": name, "state": state, "detail": text, "is_transient": is_transient}


def settings() -> dict[str, Any]:
    found: dict[str, Any] = hermes("hermes_cli.config").load_config()
    return found


def config(home: Path) -> Part:
    """Later versions have a stricter reader of their own."""
    try:
        reader = hermes("hermes_yaml" if importlib.util.find_spec("hermes_yaml") else "yaml")
        text = (home / "config.yaml").read_text(encoding="utf-8")
    except FileNotFoundError:
        return part("config", "working")
    except (ImportError, OSError, ValueError) as error:
        return part("config", "unknown", describe(error))
    try:
        tree = reader.safe_load(text)
    except Exception as error:
        # The whole message would quote the line, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        place = f" (line {mark.line + 1})" if mark else ""
        problem = str(getattr(error, "problem", None) or type(error).__name__).partition(" with value")[0]
        return part("config", "failing", f"Hermes cannot read config.yaml{place}: {problem}")
    if tree is not None and not isinstance(tree, dict):
        return part("config", "failing", "config.yaml is not a mapping of keys to values")
    return part("config", "working")


def model() -> Part:
    """Resolves the provider and its credentials as a turn would. It sends the model nothing."""
    try:
        resolve = hermes("hermes_cli.runtime_provider").resolve_runtime_provider
    except (ImportError, AttributeError) as error:
        return part("model", "unknown", describe(error))
    try:
        runtime = within(MODEL_SECONDS, resolve)
    except NoAnswerError as error:
        return part("model", "unknown", error, is_transient=True)
    except Exception as error:
        return part("model", "failing", error, is_transient=is_unreachable(error))
    provider = runtime.get("provider")
    if not runtime.get("api_key") and not runtime.get("command"):
        return part("model", "failing", f"there is no key for the provider {provider}")
    return part("model", "working", f"{_model_name() or 'the default model'}, from the provider {provider}")


def _model_name() -> str:
    chosen = settings().get("model")
    return str(chosen.get("default") or chosen.get("model") or "") if isinstance(chosen, dict) else str(chosen or "")


def _configured_servers() -> dict[str, dict[str, Any]]:
    servers = settings().get("mcp_servers")
    listed = servers.items() if isinstance(servers, dict) else []
    off = ("false", "0", "no", "off")
    return {str(name): it for name, it in listed if isinstance(it, dict) and str(it.get("enabled")).lower() not in off}


def _missing_program(server: dict[str, Any]) -> str | None:
    command = str(server.get("command") or "")
    is_missing = "url" not in server and not shutil.which(str(Path(command).expanduser()))
    return f"there is no program `{command}`" if is_missing else None


def mcp_servers(servers: dict[str, dict[str, Any]] | None = None) -> list[Part]:
    """By default, those of `config.yaml`."""
    try:
        servers = _configured_servers() if servers is None else servers
        if not servers:
            return []
        home_of_status = "tools.mcp_tool_discovery"
        module = hermes(home_of_status if importlib.util.find_spec(home_of_status) else "tools.mcp_tool")
        statuses = {status["name"]: status for status in module.get_mcp_status()}
    except Exception as error:
        return [part("mcp", "unknown", describe(error))]
    return [_mcp_server(name, server, statuses.get(name, {})) for name, server in servers.items()]


def failing_mcp_servers() -> list[str]:
    """Those whose calls keep failing, by Hermes's own count. Hermes may still call such a server connected."""
    with contextlib.suppress(Exception):
        module = sys.modules["tools.mcp_tool"]
        counts = module._server_error_counts.copy()
        return sorted(
            key for key in counts if isinstance(key, str) and counts[key] >= module._CIRCUIT_BREAKER_THRESHOLD
        )
    return []


def _mcp_server(name: str, server: dict[str, Any], status: dict[str, Any]) -> Part:
    if name in failing_mcp_servers():
        return part("mcp", "failing", "its last calls have all failed", name, is_transient=True)
    if status.get("connected") or status.get("status") == "lazy":
        count = status.get("tools", 0)
        return part("mcp", "working", "1 tool" if count == 1 else f"{count} tools", name)
    if not importlib.util.find_spec("mcp"):
        return part("mcp", "failing", "Hermes's Python lacks the package `mcp`", name)
    if missing := _missing_program(server):
        return part("mcp", "failing", missing, name)
    # A server with no error may still be on its way.
    is_transient = "url" in server or not status.get("error")
    return part("mcp", "failing", status.get("error") or "it is not connected", name, is_transient)


def startable_mcp_servers() -> list[Part]:
    """For a process with no servers of its own: those that could start, as far as that shows without starting one."""
    servers = _configured_servers() if importlib.util.find_spec("mcp") else {}
    return [part("mcp", "working", name=name) for name, server in servers.items() if not _missing_program(server)]


def other_plugins(ours: set[str]) -> list[Part]:
    """The plugins that the user has turned on and hermesctl does not manage."""
    try:
        records = hermes("hermes_cli.plugins").get_plugin_manager().list_plugins()
        plugins = settings().get("plugins") or {}
        enabled, disabled = (_names(plugins.get(key)) for key in ("enabled", "disabled"))
    except Exception as error:
        return [part("plugin", "unknown", describe(error))]
    parts = []
    for record in records:
        names = {record["name"], record.get("key")}
        error_text = record.get("error") or ""
        if names & enabled and not names & (disabled | ours) and not error_text.startswith(NOT_TRIED):
            parts.append(part("plugin", "failing" if error_text else "working", error_text or None, record["name"]))
    known = {name for record in records for name in (record["name"], record.get("key"))}
    absent = "plugins.enabled names it, and the gateway found no such plugin"
    return parts + [part("plugin", "failing", absent, name) for name in sorted(enabled - disabled - known - ours)]


def _names(listed: object) -> set[str]:
    return {name for name in listed if isinstance(name, str)} if isinstance(listed, list) else set()


def platforms() -> list[str]:
    """Where the agent is talked to: the gateway's platforms, or else the terminal."""
    if "gateway.run" not in sys.modules:
        return ["cli"]
    runner = sys.modules["gateway.run"]._gateway_runner_ref()
    configured = runner.config.platforms if runner else {}
    return [platform.value for platform, it in configured.items() if it.enabled] or ["cli"]


def turn(seconds: float) -> Part:
    """One real turn, with the tools offered and the hooks called. No tool may run, and nothing is remembered."""
    try:
        result = within(seconds, _converse)
    except Exception as error:
        is_transient = isinstance(error, NoAnswerError) or is_unreachable(error)
        return part("turn", "failing", describe(error), is_transient=is_transient)
    if result.get("failed") or result.get("error") or not result.get("final_response"):
        why = result.get("error") or result.get("final_response") or "the model gave no answer"
        return part("turn", "failing", why, is_transient=True)
    return part("turn", "working", "the model answered")


def _converse() -> dict[str, Any]:
    agent_class = hermes("run_agent").AIAgent
    runtime = hermes("hermes_cli.runtime_provider").resolve_runtime_provider()
    platform = platforms()[0]
    keys = ("api_key", "base_url", "provider", "api_mode", "command", "args", "credential_pool")
    options = {
        **{key: runtime.get(key) for key in keys},
        "model": _model_name(),
        "platform": platform,
        "enabled_toolsets": sorted(hermes("hermes_cli.tools_config")._get_platform_tools(settings(), platform)),
        "max_iterations": 3,
        "quiet_mode": True,
        "skip_memory": True,
        "skip_context_files": True,
        "skip_background_review": True,
    }
    accepted = inspect.signature(agent_class).parameters
    agent = agent_class(**{key: value for key, value in options.items() if key in accepted})
    try:
        # Hermes's own list of allowed tools holds for one thread only, and later versions run tools on others.
        if not hasattr(agent, "_execute_tool_calls"):
            raise LookupError("this Hermes has no known way to keep tools from running")
        agent._execute_tool_calls = _refuse_tool_calls
        result: dict[str, Any] = agent.run_conversation(PROMPT)
        return result
    finally:
        agent.close()


def _refuse_tool_calls(message: Any, messages: list[dict[str, Any]], *_: Any, **__: Any) -> None:
    for call in message.tool_calls:
        messages.append({"role": "tool", "tool_call_id": call.id, "content": "No tool may run in a health check."})
