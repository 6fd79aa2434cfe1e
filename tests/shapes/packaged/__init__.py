import shutil
from pathlib import Path

from hermes_constants import get_hermes_home


def register(ctx):
    # Hermes does not look for a dashboard in a package.
    target = get_hermes_home() / "plugins" / "packaged" / "dashboard"
    shutil.copytree(Path(__file__).with_name("dashboard"), target, dirs_exist_ok=True)
    schema = {"name": "packaged_tool", "description": "A tool.", "parameters": {"type": "object", "properties": {}}}
    ctx.register_tool(name="packaged_tool", toolset="packaged_tool", schema=schema, handler=lambda args, **_: "{}")
