"""A chat platform for tests. A file named `inbox` is a message, and answers are added to `outbox`.

Each turn that ends adds a byte to `ended`. The files are in Hermes's home, or in `PAGER_FOLDER` if that is set.
"""

import asyncio
import contextlib
import os
import uuid
from pathlib import Path

from gateway.config import Platform
from gateway.platforms.base import BasePlatformAdapter, MessageEvent, SendResult
from hermes_constants import get_hermes_home


class Pager(BasePlatformAdapter):
    def __init__(self, config):
        super().__init__(config, Platform("pager"))
        self.home = Path(os.environ.get("PAGER_FOLDER") or get_hermes_home())
        self.answered_chats = set()

    async def connect(self, **_):
        self.listener = asyncio.create_task(self.listen())
        return True

    async def listen(self):
        inbox = self.home / "inbox"
        while True:
            await asyncio.sleep(0.05)
            text = None
            with contextlib.suppress(OSError):
                text = inbox.read_text()
            if text:
                inbox.unlink()
                source = self.build_source(chat_id=uuid.uuid4().hex, user_id="owner")
                await self.handle_message(MessageEvent(text=text, source=source))

    async def on_processing_complete(self, event, outcome):
        # A gateway that is still starting only queues a message, and calls this for it a second time later.
        if event.source.chat_id in self.answered_chats:
            with (self.home / "ended").open("a") as ended:
                ended.write(".")

    async def disconnect(self):
        self.listener.cancel()

    async def send(self, chat_id, content, *args, **options):
        self.answered_chats.add(chat_id)
        with (self.home / "outbox").open("a") as outbox:
            print(content, file=outbox)
        return SendResult(success=True)

    async def get_chat_info(self, chat):
        return {}


def register(context, adapter=Pager, check=lambda: True):
    context.register_platform(name="pager", label="Pager", check_fn=check, adapter_factory=adapter)
