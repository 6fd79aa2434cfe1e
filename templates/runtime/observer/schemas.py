"""Tells why the model could not use a tool, by the schema that Hermes would send it."""

import json
from collections.abc import Mapping
from typing import Any

# Other frameworks have the parameters under these keys, where Hermes does not look.
OTHER_KEYS = ("input_schema", "inputSchema", "args_schema", "schema")


def flaw(schema: Mapping[str, Any]) -> str | None:
    try:
        json.dumps(dict(schema))
    except (TypeError, ValueError):
        return "its schema cannot be written as JSON"
    lost = "so the model is offered a tool with no parameters"
    parameters = schema.get("parameters")
    if isinstance(parameters, dict):
        is_bare = "properties" not in parameters and bool(parameters) and all(map(_is_property, parameters.values()))
        return f"its parameters are not under `properties`, {lost}" if is_bare else None
    if parameters:
        return f"its `parameters` is not a mapping, {lost}"
    if isinstance(schema.get("function"), Mapping):
        inner = schema["function"].get("parameters")
        loss = lost if _has_properties(inner) else "so the model gets no description of it"
        return f"its schema is wrapped in `function`, {loss}"
    if _has_properties(schema):
        return f"its `properties` are not under `parameters`, {lost}"
    misplaced = [key for key in OTHER_KEYS if _has_properties(schema.get(key))]
    return f"its parameters are under `{misplaced[0]}`, {lost}" if misplaced else None


def _has_properties(schema: object) -> bool:
    return isinstance(schema, Mapping) and bool(schema.get("properties"))


def _is_property(value: object) -> bool:
    return isinstance(value, Mapping) and isinstance(value.get("type"), str) and "description" in value
