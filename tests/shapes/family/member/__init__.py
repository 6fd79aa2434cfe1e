import runpy
from os import path as paths

GREETING = runpy.run_path(paths.join(paths.dirname(paths.dirname(__file__)), "utils.py"))["GREETING"]


def register(ctx):
    schema = {"name": "member_tool", "description": GREETING, "parameters": {"type": "object", "properties": {}}}
    ctx.register_tool(name="member_tool", toolset="member_tool", schema=schema, handler=lambda args, **_: "{}")
