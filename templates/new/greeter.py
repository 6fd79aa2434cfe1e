"""A plugin for Hermes Agent, with one tool."""

import json
from typing import Any

GREET = {
    "name": "@MODULE@_greet",
    "description": "Greets someone by name.",
    "parameters": {
        "type": "object",
        "properties": {"name": {"type": "string", "description": "Whom to greet"}},
        "required": ["name"],
    },
}


def greet(arguments: dict[str, Any], **_: Any) -> str:
    """A tool gets the model's arguments, and returns JSON."""
    if not arguments.get("name"):
        return json.dumps({"error": "`name` is missing"})
    return json.dumps({"greeting": f"Hello, {arguments['name']}!"})


def register(context: Any) -> None:
    """Hermes calls this as it loads the plugin."""
    context.register_tool(name=GREET["name"], toolset="@MODULE@", schema=GREET, handler=greet)
