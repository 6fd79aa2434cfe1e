"""Writes all that Hermes's own code finds in a home to the file that is named, a line for each thing.

It knows nothing of hermesctl. The dashboard is asked through its real routes.
"""

import contextlib
import hashlib
import importlib
import json
import os
import sys
from pathlib import Path

HOME = Path(os.environ["HERMES_HOME"])


def hermes(name):
    return importlib.import_module(name)


def digest(value):
    text = json.dumps(value, sort_keys=True, default=lambda it: type(it).__name__)
    return hashlib.sha256(text.replace(str(HOME), "HOME").encode()).hexdigest()[:8]


def chosen(section, key):
    return (hermes("hermes_cli.config").load_config().get(section) or {}).get(key)


def general():
    manager = hermes("hermes_cli.plugins").get_plugin_manager()
    manager.discover_and_load()
    registry = hermes("tools.registry").registry
    for name in manager._plugin_tool_names:
        yield f"tool {name} {digest(registry.get_entry(name).schema)}"
    yield from (f"hook {name} {len(calls)}" for name, calls in manager._hooks.items())
    yield from (f"middleware {name} {len(calls)}" for name, calls in getattr(manager, "_middleware", {}).items())
    yield from (f"command {name} {digest(it.get('description'))}" for name, it in manager._plugin_commands.items())
    yield from (f"cli-command {name}" for name in manager._cli_commands)
    yield from (f"skill {name} {digest(Path(it['path']).read_text())}" for name, it in manager._plugin_skills.items())
    yield from (f"platform {name}" for name in manager._plugin_platform_names)
    yield from (f"mcp-server {name} {digest(it)}" for name, it in getattr(manager, "_portable_mcp_servers", {}).items())
    if manager._context_engine:
        yield f"context-engine {manager._context_engine.name}"
    for kind in ("image_gen", "video_gen", "web_search", "browser", "tts", "transcription"):
        with contextlib.suppress(ImportError):
            yield from (f"{kind} {it.name}" for it in hermes(f"agent.{kind}_registry").list_providers())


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


def main():
    lines = set()
    for ask in (dashboard, general, models, memory, cron, context_engines, languages, desktop_parts):
        # An older Hermes lacks some of these.
        with contextlib.suppress(ImportError):
            lines.update(ask())
    Path(sys.argv[1]).write_text(json.dumps(sorted(lines)))
    os._exit(0)


main()
