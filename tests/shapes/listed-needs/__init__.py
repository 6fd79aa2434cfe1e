try:
    import lib_x
except ImportError:
    lib_x = None


def register(ctx):
    schema = {"name": "listed_tool", "description": "A tool.", "parameters": {"type": "object", "properties": {}}}
    ctx.register_tool(
        name="listed_tool", toolset="listed_tool", schema=schema, handler=lambda args, **_: lib_x.__name__
    )
