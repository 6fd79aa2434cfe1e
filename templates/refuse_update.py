"""Ends `hermes update` in a pinned Hermes before it changes anything. A `.pth` file imports this.

It lies in the environment, and not in the `hermes` command, since the `/update` of a chat goes round that.
"""

import os
import sys
from pathlib import Path

FLAGS_WITH_VALUES = {
    "-p",
    "--profile",
    "-z",
    "--oneshot",
    "-m",
    "--model",
    "-t",
    "--toolsets",
    "-s",
    "--skills",
    "-r",
    "-c",
}
MESSAGE = """hermesctl has pinned this Hermes, so `hermes update` changes nothing.
  hermesctl hermes pin VERSION   rehearses another version, switches to it, and can go back
  hermesctl outdated             shows the newest one
  hermesctl hermes unpin         returns to your own install
"""


def is_hermes() -> bool:
    is_launched = Path(sys.argv[0]).stem == "hermes" or "hermes_bootstrap" in sys.modules
    return is_launched or "hermes_cli.main" in sys.orig_argv


def command() -> str | None:
    arguments = sys.argv[1:]
    pairs = zip(["", *arguments], arguments, strict=False)
    words = (word for before, word in pairs if before not in FLAGS_WITH_VALUES)
    return next((word for word in words if not word.startswith("-")), None)


if is_hermes() and command() == "update":
    os.write(2, MESSAGE.encode())
    os._exit(2)
