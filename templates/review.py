"""Finds the mistakes in what a plugin has registered that would show only later, or only with a real model."""

import importlib
import inspect
import runpy
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

schema_flaw = runpy.run_path(str(Path(__file__).with_name("schemas.py")))["flaw"]
JSON_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")


def review(folders: tuple[str, ...]) -> Iterator[str]:
    """`folders` have the plugin's code."""
    manager = importlib.import_module("hermes_cli.plugins").get_plugin_manager()
    registry = importlib.import_module("tools.registry").registry
    added = [it for it in manager._plugins.values() if it.manifest.source != "bundled"]
    for name in sorted({name for plugin in added for name in plugin.tools_registered}):
        if (tool := registry.get_entry(name)) and (flaw := _tool_flaw(tool)):
            yield f"the tool `{name}`: {flaw}"
    for name, callbacks in manager._hooks.items():
        for callback in map(inspect.unwrap, callbacks):
            is_own = inspect.isroutine(callback) and _file_of(callback).startswith(folders)
            if is_own and (flaw := _hook_flaw(callback, manager)):
                yield f"the hook `{name}`: {flaw}"


def _file_of(function: Any) -> str:
    return str(getattr(getattr(function, "__code__", None), "co_filename", ""))


def _tool_flaw(tool: Any) -> str | None:
    if not callable(tool.handler):
        return "its handler is not a function"
    if not isinstance(tool.schema, Mapping):
        return "its schema is not a mapping"
    if getattr(tool, "dynamic_schema_overrides", None):
        return None
    return schema_flaw(tool.schema) or next(_invalid_parts(tool.schema.get("parameters")), None)


def _invalid_parts(schema: object) -> Iterator[str]:
    """A strict provider refuses the whole request for one of these."""
    if not isinstance(schema, Mapping):
        return
    if isinstance(kind := schema.get("type"), str) and kind not in JSON_TYPES:
        yield f"`{kind}` is no type of JSON Schema's, which has {', '.join(JSON_TYPES)}"
    if not isinstance(schema.get("required", []), list | tuple):
        yield "`required` must be a list of names, beside `properties`"
    properties = schema.get("properties")
    for inner in [*(properties.values() if isinstance(properties, Mapping) else []), schema.get("items")]:
        yield from _invalid_parts(inner)


def _hook_flaw(callback: Any, manager: Any) -> str | None:
    # Later versions await a hook, and give it only the arguments that it names.
    if hasattr(manager, "_invoke_hook_callback") or hasattr(manager, "_hook_callback_kwargs"):
        return None
    if inspect.iscoroutinefunction(callback):
        return "this Hermes does not await it, so it never runs; take `async` out"
    if not inspect.getfullargspec(callback).varkw:
        return "Hermes gives it many arguments by name, so it must take `**kwargs`"
    return None
