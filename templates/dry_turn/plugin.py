"""A chat platform that sends the gateway one message, writes how that went to `answer.json`, and ends the gateway."""

import asyncio
import contextlib
import importlib
import json
import os
import secrets
import signal
import threading
from pathlib import Path
from typing import Any

base = importlib.import_module("gateway.platforms.base")

FOLDER = Path(__file__).parent
TURN_SECONDS = 90
# A folder's code runs from the home's plugins, and a wheel's from one of our sites.
CODE_FOLDERS = (str(FOLDER.parent), str(FOLDER.parents[1] / "hermesctl" / "sites"))
COMPLAINTS = importlib.import_module(".complaints", __name__).Complaints(CODE_FOLDERS)


def is_gateway_running() -> bool:
    with contextlib.suppress(OSError, ValueError, KeyError):
        state = json.loads(Path(os.environ["HERMES_HOME"], "gateway_state.json").read_bytes())
        return bool(state["gateway_state"] == "running" and state["pid"] == os.getpid())
    return False


def trouble_with_chats() -> str | None:
    """Where it cannot open its database, Hermes answers all the same, and remembers nothing."""
    try:
        open_chats = importlib.import_module("hermes_state").SessionDB
    except (ImportError, AttributeError):
        return None
    try:
        open_chats().close()
    except Exception as error:
        return f"it cannot open the chats: {error}"
    return None


def trouble_with_terminal() -> str | None:
    """The gateway works without the module behind `hermes chat`."""
    try:
        importlib.import_module("cli")
    except BaseException as error:
        if not (isinstance(error, ModuleNotFoundError) and error.name == "cli"):
            return f"`hermes chat` cannot start: {error!r}"
    return None


def plugin_errors() -> dict[str, str | None]:
    with contextlib.suppress(Exception):
        plugins = importlib.import_module("hermes_cli.plugins").get_plugin_manager().list_plugins()
        added = (plugin for plugin in plugins if plugin["source"] != "bundled")
        return {it["name"]: None if it["enabled"] else it["error"] or "it is not loaded" for it in added}
    return {}


def finish(error: str | None) -> None:
    answer: dict[str, Any] = {"error": error or trouble_with_chats(), "plugins": plugin_errors()}
    if "DRY_TURN_IS_REHEARSAL" in os.environ:
        answer["error"] = answer["error"] or trouble_with_terminal()
    answer.update(problems=COMPLAINTS.failed_hooks, tracebacks=COMPLAINTS.tracebacks)
    # The answer must be written, whatever a later Hermes has changed.
    with contextlib.suppress(Exception):
        answer["problems"] += importlib.import_module(".review", __name__).review(CODE_FOLDERS)
    with contextlib.suppress(OSError, ValueError):
        answer["calls"] = json.loads((FOLDER / "results.json").read_bytes())
    (FOLDER / "answer.json").write_text(json.dumps(answer), encoding="utf-8")
    # The helpers that the gateway has started are in its group.
    if hasattr(os, "killpg"):
        os.killpg(0, signal.SIGKILL)
    os._exit(0)


class DryPlatform(base.BasePlatformAdapter):  # type: ignore[name-defined, misc]
    def __init__(self, config: Any) -> None:
        super().__init__(config, importlib.import_module("gateway.config").Platform(FOLDER.name))
        self.received: list[str] = []

    async def connect(self, **_: Any) -> bool:
        # A thread keeps the time, since the event loop may be what hangs.
        threading.Timer(TURN_SECONDS, finish, [f"no answer came in {TURN_SECONDS} s"]).start()
        # Hermes 0.14 imports this in a thread as it starts. A turn that does so at that moment dies.
        with contextlib.suppress(Exception):
            importlib.import_module("cron.scheduler")
        self.speaker = asyncio.create_task(self.speak())
        return True

    async def speak(self) -> None:
        while not is_gateway_running():
            await asyncio.sleep(0.05)
        source = self.build_source(chat_id=secrets.token_hex(8), user_id="hermesctl")
        await self.handle_message(base.MessageEvent(text="This is a dry turn.", source=source))

    async def send(self, chat_id: str, content: str, *_: Any, **__: Any) -> Any:
        self.received.append(content)
        return base.SendResult(success=True)

    async def on_processing_complete(self, *_: Any) -> None:
        # A gateway that is still starting only queues the message, and calls this again later.
        if not self.received:
            return
        is_answered = any(os.environ["DRY_TURN_ANSWER"] in text for text in self.received)
        finish(None if is_answered else f"in place of the model's answer came: {self.received[-1][:400]}")

    async def disconnect(self) -> None:
        self.speaker.cancel()

    async def get_chat_info(self, chat_id: str) -> dict[str, Any]:
        return {}


def register(context: Any) -> None:
    context.register_platform(name=FOLDER.name, label="Dry turn", check_fn=lambda: True, adapter_factory=DryPlatform)
