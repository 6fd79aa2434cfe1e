import contextlib
import importlib

for name in ("lib_old", "lib_fast", "lib_charts", "lib_unlisted"):
    with contextlib.suppress(ImportError):
        importlib.import_module(name)


def register(ctx):
    ctx.register_hook("post_tool_call", lambda **_: None)
