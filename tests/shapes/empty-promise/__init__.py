import contextlib


def register(ctx):
    with contextlib.suppress(TypeError):
        ctx.register_tool("promised")
