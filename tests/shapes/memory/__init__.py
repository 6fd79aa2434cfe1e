from .provider import Provider


def register(ctx):
    # Some providers tell by their module's name how Hermes has loaded them.
    if __name__.startswith("_hermes_user_memory."):
        ctx.register_memory_provider(Provider())
