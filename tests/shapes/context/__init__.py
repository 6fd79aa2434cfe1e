from agent.context_engine import ContextEngine


class Engine(ContextEngine):
    name = "shaped"

    def update_from_response(self, usage):
        pass

    def should_compress(self, prompt_tokens=None):
        return False

    def compress(self, messages, *args, **options):
        return messages


def register(ctx):
    ctx.register_context_engine(Engine())
