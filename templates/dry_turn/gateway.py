"""Runs Hermes's gateway for one dry turn, with a small model on loopback in the same process.

Its argument is the folder of the plugin that holds the turn, which has `job.json` in it.
"""

import difflib
import importlib
import json
import os
import secrets
import signal
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

FOLDER = Path(sys.argv[1])
JOB = json.loads((FOLDER / "job.json").read_bytes())
# Only the model knows this, so an answer that has it has come from there.
ANSWER = f"dry-{secrets.token_hex(4)}"
HARMLESS_TOOL = "skills_list"
DELETE_AND_END = "import os, shutil, sys; shutil.rmtree(sys.argv[1], ignore_errors=True); os.killpg(0, 9)"


def reply_to(request: dict[str, Any]) -> dict[str, Any]:
    """The model calls its tools one by one. Given their results, it answers."""
    offered = [tool["function"]["name"] for tool in request.get("tools") or []]
    calls = JOB["turn"]["calls"] or [[name, {}] for name in offered if name == HARMLESS_TOOL]
    results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
    # Hermes would take a name that it does not know for a slip, and call the tool that is most like it.
    possible = [it for it in calls if it[0] in offered]
    if len(results) < len(possible):
        name, arguments = possible[len(results)]
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"index": 0, "id": f"call_{len(results)}", "type": "function", "function": function}
        return {"role": "assistant", "content": None, "tool_calls": [call]}
    if offered:
        write_results(offered, results)
    return {"role": "assistant", "content": ANSWER}


def no_such_tool(name: str, offered: list[str]) -> str:
    hint = "".join(f"; did you mean `{meant}`?" for meant in difflib.get_close_matches(name, offered, 1))
    return json.dumps({"error": f"the model is offered no such tool{hint}"})


def write_results(offered: list[str], results: list[Any]) -> None:
    texts = (it if isinstance(it, str) else json.dumps(it) for it in results)
    named = [
        {"tool": name, "result": next(texts) if name in offered else no_such_tool(name, offered)}
        for name, _ in JOB["turn"]["calls"]
    ]
    (FOLDER / "results.json").write_text(json.dumps(named), encoding="utf-8")


def completion(kind: str, field: str, message: dict[str, Any], ending: str | None) -> str:
    choice = {"index": 0, field: message, "finish_reason": ending}
    return json.dumps({"id": "dry", "model": "dry", "created": 0, "object": kind, "choices": [choice]})


class Model(BaseHTTPRequestHandler):
    """Speaks OpenAI's chat completions."""

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "messages" not in request:
            self.send_error(404)
            return
        message = reply_to(request)
        ending = "tool_calls" if "tool_calls" in message else "stop"
        if request.get("stream"):
            chunks = [completion("chat.completion.chunk", "delta", *it) for it in [(message, None), ({}, ending)]]
            self.answer("text/event-stream", "".join(f"data: {event}\n\n" for event in [*chunks, "[DONE]"]))
        else:
            self.answer("application/json", completion("chat.completion", "message", message, ending))

    def do_GET(self) -> None:
        self.send_error(404)

    def answer(self, content_type: str, body: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_: Any) -> None:
        pass


def allow_only(model: tuple[str, int]) -> None:
    """Proxies stop only the programs that heed them. This stops every socket of Python's."""

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        is_lookup = event == "socket.getaddrinfo" and arguments[0] not in (None, "localhost", model[0])
        is_connection = event in ("socket.connect", "socket.sendto") and arguments[1] != model
        # On Windows, an event loop connects to itself.
        if is_connection and sys.platform == "win32":
            is_connection = arguments[1][0] != model[0]
        if is_lookup or is_connection:
            raise ConnectionRefusedError("a dry turn has no network")

    sys.addaudithook(audit)


def keep_only_our_platform() -> None:
    module = importlib.import_module("gateway.config")
    load = module.load_gateway_config

    def load_only_ours(*arguments: Any, **options: Any) -> Any:
        config = load(*arguments, **options)
        for platform, settings in config.platforms.items():
            settings.enabled = platform.value == FOLDER.name
        return config

    vars(module)["load_gateway_config"] = load_only_ours


def end_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    if JOB["turn"]["scratch"]:
        # Hermes's threads would write while the folder is deleted. They end with this program.
        os.execv(sys.executable, [sys.executable, "-I", "-c", DELETE_AND_END, JOB["turn"]["scratch"]])
    os.killpg(0, signal.SIGKILL)


def main() -> None:
    threading.Thread(target=end_with_parent, args=[os.getppid()], daemon=True).start()
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}/v1"
    model = {"provider": "custom", "default": "dry", "base_url": address, "api_key": "none", "context_length": 128000}
    config = json.dumps({**JOB["config"], "model": model}, ensure_ascii=False)
    Path(os.environ["HERMES_HOME"], "config.yaml").write_text(config, encoding="utf-8")
    # A gateway that serves several profiles takes this only from the file.
    with Path(os.environ["HERMES_HOME"], ".env").open("a", encoding="utf-8") as variables:
        variables.write("\nGATEWAY_ALLOW_ALL_USERS=true\n")
    os.environ.update(DRY_TURN_ANSWER=ANSWER, NO_PROXY="127.0.0.1", no_proxy="127.0.0.1")
    if not JOB["turn"]["has_network"]:
        allow_only(("127.0.0.1", server.server_port))

    sys.path[:] = [*JOB["search_path"], *(entry for entry in sys.path if entry not in JOB["search_path"])]
    sys.argv = ["hermes", "gateway", "run"]
    hermes = importlib.import_module("hermes_cli.main")
    keep_only_our_platform()
    hermes.main()


main()
