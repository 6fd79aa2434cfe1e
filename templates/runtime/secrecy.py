"""Takes secrets out of a receipt. Errors may quote them, and an exported profile has the receipts in it."""

import contextlib
import functools
import importlib
import json
import os
import re
from pathlib import Path
from typing import Any

SECRET_ENDINGS = ("KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE")
SETTING_ENDINGS = ("MODEL", "MODEL_NAME", "REGION", "TZ", "TIMEZONE")
SHORTEST_SECRET = 4
# A word, a short number, a path, or an address with no login and no path of the user's own. hermesctl has finer rules,
# and applies them to all that it shows.
ORDINARY_VALUE = r"[a-zA-Z]{,12}|[\d.:]{,5}|[\d.]+:\d+|(\d+\.){3}\d+|~?(/[^/+=]{,20})+|\w+://[\w.:-]+(/(api|v\d)?)*"
PROSE_KEYS = ("error", "traceback", "detail", "reason", "fix", "last_error", "failure")


def cleaned(receipt: dict[str, Any], home: Path) -> Any:
    secrets = functools.cache(lambda: known_secrets(home))

    def clean(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: clean(name, item) for name, item in value.items()}
        if isinstance(value, list):
            return [clean(key, item) for item in value]
        if isinstance(value, str) and key in PROSE_KEYS:
            for secret in secrets():
                value = value.replace(secret, "[redacted]")
        return value

    return clean("", receipt)


def known_secrets(home: Path) -> list[str]:
    """Each as it is, and as Python and JSON would quote it. The longest come first."""
    values = [value for name, value in list(os.environ.items()) if name.upper().endswith(SECRET_ENDINGS)]
    with contextlib.suppress(Exception):
        variables = importlib.import_module("dotenv").dotenv_values(home / ".env")
        others = [value for name, value in variables.items() if value and not name.endswith(SETTING_ENDINGS)]
        values += [value for value in others if not re.fullmatch(ORDINARY_VALUE, value)]
    with contextlib.suppress(OSError, ValueError, LookupError):
        vault = home / "hermesctl" / ".env" / "package.json" / "secrets.json"
        values += json.loads(vault.read_bytes())["secrets"].values()
    values = [it for it in values if len(it) >= SHORTEST_SECRET and it.lower() not in ("true", "false", "none")]
    forms = {form for it in values for form in (it, repr(it)[1:-1], json.dumps(it)[1:-1])}
    return sorted(forms, key=len, reverse=True)
