from importlib.metadata import version

VERSION = version("own-core")


def register(ctx):
    schema = {"name": "own_tool", "description": "A tool.", "parameters": {"type": "object", "properties": {}}}
    ctx.register_tool(name="own_tool", toolset="own_tool", schema=schema, handler=lambda args, **_: VERSION)
