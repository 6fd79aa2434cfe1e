"""Finds the keys of `config.yaml` that Hermes ignores, and that are nearly one of its own."""

import contextlib
import difflib
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .agent import Part, hermes, part, settings

LIKENESS = 0.8
MOST_WRONG_LETTERS = 2
# Hermes's defaults lack many of the keys that these read.
READERS = ("*.py", "hermes_cli/**/*.py", "gateway/**/*.py", "agent/**/*.py", "tools/**/*.py", "cron/*.py")


def survey() -> list[Part]:
    with contextlib.suppress(Exception):
        return list(_misspelt(settings(), hermes("hermes_cli.config").DEFAULT_CONFIG, ""))
    return []


def _misspelt(given: dict[Any, Any], defaults: dict[str, Any], prefix: str) -> Iterator[Part]:
    for key, value in given.items():
        if key in defaults:
            if isinstance(value, dict) and isinstance(defaults[key], dict):
                yield from _misspelt(value, defaults[key], f"{prefix}{key}.")
            continue
        # Two long keys may share most of their words, and mean different things.
        likeness = max(LIKENESS, 1 - MOST_WRONG_LETTERS / (len(str(key)) or 1))
        meant = difflib.get_close_matches(str(key), list(defaults), 1, likeness)
        if meant and not _is_named_in_hermes(key):
            yield part("setting", "failing", f"Hermes has no such key; did you mean `{meant[0]}`?", f"{prefix}{key}")


@functools.cache
def _is_named_in_hermes(key: str) -> bool:
    top = Path(hermes("hermes_cli").__file__).parents[1]
    literals = [f"{quote}{key}{quote}".encode() for quote in "\"'"]
    sources = (path.read_bytes() for pattern in READERS for path in top.glob(pattern))
    return any(literal in source for source in sources for literal in literals)
