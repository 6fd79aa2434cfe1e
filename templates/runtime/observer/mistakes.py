"""Finds the slips in `config.yaml` that Hermes takes without a word, such as a misspelt key or a number in quotes."""

import contextlib
import difflib
import functools
import os
import re
import zoneinfo
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .agent import Part, hermes, part

LIKENESS = 0.8
MOST_WRONG_LETTERS = 2
WORDS_FOR_NUMBERS = ("auto", "default", "none", "null", "off", "unlimited", "infinite", "inf")
# Hermes's defaults lack many of the keys that these read.
READERS = ("*.py", "hermes_cli/**/*.py", "gateway/**/*.py", "agent/**/*.py", "tools/**/*.py", "cron/*.py")


def survey() -> list[Part]:
    with contextlib.suppress(Exception):
        config = hermes("hermes_cli.config")
        found = _mistakes(config.read_raw_config(), config.DEFAULT_CONFIG, "")
        return [part("setting", "failing", why, key) for key, why in found]
    return []


def _mistakes(given: dict[Any, Any], defaults: dict[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for key, value in given.items():
        name = f"{prefix}{key}"
        default = defaults.get(key)
        if key not in defaults and (meant := _meant_by(str(key), list(defaults))):
            yield name, f"Hermes has no such key; did you mean `{meant}`?"
        elif isinstance(value, dict):
            yield from _mistakes(value, default if isinstance(default, dict) else {}, f"{name}.")
        elif isinstance(value, str) and value and (why := _flaw_of_text(name, value, default)):
            yield name, why


def _meant_by(key: str, known: list[str]) -> str | None:
    # Two long keys may share most of their words, and mean different things.
    likeness = max(LIKENESS, 1 - MOST_WRONG_LETTERS / (len(key) or 1))
    meant = difflib.get_close_matches(key, known, 1, likeness)
    return meant[0] if meant and not _is_named_in_hermes(key) else None


def _flaw_of_text(key: str, text: str, default: object) -> str | None:
    """The answer never has the text in it, since that may be a secret."""
    if reference := re.fullmatch(r"\$\{(\w+)\}", text):
        is_set = os.environ.get(reference[1]) or hermes("hermes_cli.config").get_env_value(reference[1])
        is_of_model = key.split(".")[0] in ("model", "providers")
        return f"it names the variable {reference[1]}, which is not set" if is_of_model and not is_set else None
    if type(default) in (int, float) and "${" not in text and text.lower() not in WORDS_FOR_NUMBERS:
        return "it is text, and Hermes has a number there; write one, with no quotes"
    if key == "timezone" and (zones := zoneinfo.available_timezones()) and text.strip() not in zones:
        return "there is no such time zone, so Hermes uses the machine's"
    if key == "model.base_url" and "://" not in text and "${" not in text:
        return "an address begins with http:// or https://"
    return None


@functools.cache
def _is_named_in_hermes(key: str) -> bool:
    top = Path(hermes("hermes_cli").__file__).parents[1]
    literals = [f"{quote}{key}{quote}".encode() for quote in "\"'"]
    sources = (path.read_bytes() for pattern in READERS for path in top.glob(pattern))
    return any(literal in source for source in sources for literal in literals)
