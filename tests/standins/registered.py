"""Writes all that Hermes's own code finds in a home to the file that is named, a line for each thing.

It knows nothing of hermesctl. The dashboard is asked through its real routes. With `--call`, one harmless tool or
hook is called too.
"""

import contextlib
import hashlib
import importlib
import json
import os
import re
import sys
import threading
from pathlib import Path

HOME = Path(os.environ["HERMES_HOME"])
HARMLESS_TOOL = "status|list|health|info|search|get|show|check|stats|read|query"
HARMLESS_HOOKS = ("on_session_start", "pre_llm_call", "pre_tool_call", "post_tool_call", "post_llm_call")
HOOK_ARGUMENTS = {"session_id": "1", "model": "m", "platform": "cli", "user_message": "Hello", "is_first_turn": True}
HOOK_ARGUMENTS |= {"conversation_history": [], "tool_name": "todo", "args": {}, "result": "{}", "task_id": "1"}


def hermes(name):
    return importlib.import_module(name)


def digest(value):
    text = json.dumps(value, sort_keys=True, default=lambda it: type(it).__name__)
    return hashlib.sha256(text.replace(str(HOME), "HOME").encode()).hexdigest()[:8]


def chosen(section, key):
    return (hermes("hermes_cli.config").load_config().get(section) or {}).get(key)


def is_available(tool):
    check = hermes("tools.registry").registry.get_entry(tool).check_fn
    return not check or outcome(lambda: check() or '"error": no') == "works"


def skill_text(path):
    return (Path(path, "SKILL.md") if Path(path).is_dir() else Path(path)).read_text()


def availability(provider):
    is_ready = "--call" not in sys.argv or not hasattr(provider, "is_available") or provider.is_available()
    return "" if is_ready else " UNAVAILABLE"


def refused_platforms(names):
    """Those that Hermes would turn on, and then could make no adapter for."""
    registry = hermes("gateway.platform_registry").platform_registry
    for platform, config in hermes("gateway.config").load_gateway_config().platforms.items():
        if platform.value in names and config.enabled and not registry.create_adapter(platform.value, config):
            yield f"platform {platform.value} UNAVAILABLE"


def general():
    manager = hermes("hermes_cli.plugins").get_plugin_manager()
    manager.discover_and_load()
    registry = hermes("tools.registry").registry
    for name in manager._plugin_tool_names:
        if "--call" not in sys.argv or is_available(name):
            yield f"tool {name} {digest(registry.get_entry(name).schema)}"
    yield from (f"hook {name} {len(calls)}" for name, calls in manager._hooks.items())
    yield from (f"middleware {name} {len(calls)}" for name, calls in getattr(manager, "_middleware", {}).items())
    yield from (f"command {name} {digest(it.get('description'))}" for name, it in manager._plugin_commands.items())
    yield from (f"cli-command {name}" for name in manager._cli_commands)
    yield from (f"skill {name} {digest(skill_text(it['path']))}" for name, it in manager._plugin_skills.items())
    yield from (f"platform {name}" for name in manager._plugin_platform_names)
    yield from (f"mcp-server {name} {digest(it)}" for name, it in getattr(manager, "_portable_mcp_servers", {}).items())
    if manager._context_engine:
        yield f"context-engine {manager._context_engine.name}"
    if "--call" in sys.argv:
        yield from refused_platforms(manager._plugin_platform_names)
    for kind in ("image_gen", "video_gen", "web_search", "browser", "tts", "transcription"):
        with contextlib.suppress(ImportError):
            yield from (
                f"{kind} {it.name}{availability(it)}" for it in hermes(f"agent.{kind}_registry").list_providers()
            )


def models():
    yield from (f"model {it.name} {it.base_url}" for it in hermes("providers").list_providers())


def memory():
    name = chosen("memory", "provider")
    provider = name and hermes("plugins.memory").load_memory_provider(name)
    if provider:
        yield f"memory {provider.name} {'available' if provider.is_available() else 'UNAVAILABLE'}"
        yield from (f"cli-command {it['name']}" for it in hermes("plugins.memory").discover_plugin_cli_commands())


def cron():
    name = chosen("cron", "provider")
    provider = name and hermes("plugins.cron_providers").load_cron_scheduler(name)
    if provider:
        yield f"cron {provider.name} {'available' if provider.is_available() else 'UNAVAILABLE'}"


def context_engines():
    listed = hermes("plugins.context_engine").discover_context_engines()
    yield from (f"listed-context-engine {name}" for name, _, is_available in listed if is_available)


def languages():
    yield from (f"language {it.lang} {it.surface}" for it in hermes("agent.i18n_layers").registered_packs())


def desktop_parts():
    for path in (*HOME.glob("plugins/*/plugin.js"), *HOME.glob("plugins/*/desktop/plugin.js")):
        yield f"desktop-part {digest(path.read_text())}"


def dashboard():
    # Hermes's own module would end the process for want of it.
    importlib.import_module("fastapi")
    server = hermes("hermes_cli.web_server")
    headers = {"Authorization": f"Bearer {server._SESSION_TOKEN}"}
    client = hermes("starlette.testclient").TestClient(server.app, base_url="http://127.0.0.1", headers=headers)
    for tab in client.get("/api/dashboard/plugins").json():
        script = client.get(f"/dashboard-plugins/{tab['name']}/{tab['entry']}")
        if script.status_code == 200:
            yield f"dashboard-tab {tab['name']} {digest(script.text)}"
        api = sys.modules.get(f"hermes_dashboard_plugin_{tab['name']}")
        for route in api.router.routes if hasattr(api, "router") else ():
            yield f"dashboard-route {tab['name']} {route.path}"


def outcome(call):
    """Results hold paths and times, so only their class is compared."""
    ended = ["does not end"]

    def run():
        try:
            text = str(call())
        except BaseException as error:
            text = f'"error": {error!r}'
        is_error = re.search(r'"error": (?!null|false|"")', text)
        ended[0] = "lacks a module" if "No module named" in text else "fails" if is_error else "works"

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(20)
    return ended[0]


def call():
    manager = hermes("hermes_cli.plugins").get_plugin_manager()
    registry = hermes("tools.registry").registry
    tools = sorted(name for name in manager._plugin_tool_names if re.search(HARMLESS_TOOL, name) and is_available(name))
    tools.sort(key=lambda name: bool(registry.get_entry(name).schema.get("parameters", {}).get("required")))
    hooks = [name for name in HARMLESS_HOOKS if manager._hooks.get(name)]
    if tools:
        yield f"call of {tools[0]} {outcome(lambda: registry.dispatch(tools[0], {}))}"
    elif hooks:
        yield f"call of {hooks[0]} {outcome(lambda: [it(**HOOK_ARGUMENTS) for it in manager._hooks[hooks[0]]])}"


def main():
    hermes("dotenv").load_dotenv(HOME / ".env")
    lines = set()
    calls = [call] if "--call" in sys.argv else []
    for ask in (dashboard, general, models, memory, cron, context_engines, languages, desktop_parts, *calls):
        # An older Hermes lacks some of these.
        with contextlib.suppress(ImportError):
            lines.update(ask())
    Path(sys.argv[1]).write_text(json.dumps(sorted(lines)))
    os._exit(0)


main()
