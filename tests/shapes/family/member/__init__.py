import runpy
from pathlib import Path

GREETING = runpy.run_path(str(Path(__file__).parent.parent / "utils.py"))["GREETING"]


def register(ctx):
    schema = {"name": "member_tool", "description": GREETING, "parameters": {"type": "object", "properties": {}}}
    ctx.register_tool(name="member_tool", toolset="member_tool", schema=schema, handler=lambda args, **_: "{}")
