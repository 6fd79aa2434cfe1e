import subprocess
import sys
from pathlib import Path


def register(ctx):
    said = subprocess.check_output([sys.executable, Path(__file__).with_name("helper.py")], text=True)
    subprocess.run(f"cd / && '{sys.executable}' -c 'import lib_x'", shell=True, check=True)
    schema = {"name": "script_tool", "description": "A tool.", "parameters": {"type": "object", "properties": {}}}
    ctx.register_tool(name="script_tool", toolset="script_tool", schema=schema, handler=lambda args, **_: said)
