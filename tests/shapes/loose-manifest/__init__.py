from agent.memory_provider import MemoryProvider


class Provider(MemoryProvider):
    name = "loose"

    def is_available(self):
        return True

    def initialize(self, *args, **options):
        pass

    def get_tool_schemas(self):
        return []


def register(ctx):
    ctx.register_memory_provider(Provider())
