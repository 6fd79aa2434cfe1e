from agent.memory_provider import MemoryProvider


class Provider(MemoryProvider):
    name = "two-kinds"

    def is_available(self):
        return True

    def initialize(self, *args, **options):
        pass

    def get_tool_schemas(self):
        return [{"name": "recall", "description": "A tool for the tests."}]
