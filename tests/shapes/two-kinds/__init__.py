from .provider import Provider


def register(ctx):
    if hasattr(ctx, "register_memory_provider"):
        ctx.register_memory_provider(Provider())
    ctx.register_hook("post_tool_call", lambda **_: None)
