import sys
from pathlib import Path

from agent.memory_provider import MemoryProvider

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "lib"))


class Provider(MemoryProvider):
    name = "deep"

    def is_available(self):
        from shared_client import IS_READY

        return IS_READY

    def initialize(self, *args, **options):
        pass

    def get_tool_schemas(self):
        return []


def register(ctx):
    ctx.register_memory_provider(Provider())
