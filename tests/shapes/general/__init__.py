"""A tool, a hook, a command and a skill, with settings that it reads beside its code."""

from __future__ import annotations

from pathlib import Path

from .text import describe

HERE = Path(__file__).parent


def register(ctx):
    schema = {"name": "general_tool", "description": describe(HERE), "parameters": {"type": "object", "properties": {}}}
    ctx.register_tool(name="general_tool", toolset="general_tool", schema=schema, handler=lambda args, **_: "{}")
    ctx.register_hook("pre_tool_call", lambda **_: None)
    ctx.register_command("general", handler=lambda arguments: "ok", description=__doc__)
    ctx.register_skill("greet", HERE / "skills" / "greet" / "SKILL.md")
