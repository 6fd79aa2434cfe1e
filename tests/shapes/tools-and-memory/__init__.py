from agent.memory_provider import MemoryProvider


class Provider(MemoryProvider):
    name = "tools-and-memory"

    def is_available(self):
        return True

    def initialize(self, *args, **options):
        pass

    def get_tool_schemas(self):
        return []


def register(ctx):
    ctx.register_memory_provider(Provider())
    schema = {"name": "twice_tool", "description": "A tool.", "parameters": {"type": "object", "properties": {}}}
    ctx.register_tool(name="twice_tool", toolset="twice_tool", schema=schema, handler=lambda args, **_: "{}")
