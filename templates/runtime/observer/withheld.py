"""Why the agent cannot use something that a plugin offers."""

from dataclasses import dataclass

ASK_AUTHOR = "report this to the plugin's author"


@dataclass
class Withheld:
    # hermesctl knows the causes by name.
    cause: str
    reason: str
    fix: str
