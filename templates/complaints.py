"""Hermes catches a plugin's mistakes, logs them, and goes on. This keeps them for the plugin's author."""

import difflib
import logging
import re
import sys
import traceback

REFUSAL = re.compile(r"Tool registration REJECTED|Plugin '?%s'? (tried|registered unknown)")


class Complaints(logging.Handler):
    def __init__(self, folders: tuple[str, ...]) -> None:
        """`folders` have the plugin's code."""
        super().__init__(logging.WARNING)
        self._folders = folders
        self.tracebacks: list[str] = []
        self.failed_hooks: list[str] = []
        self.refused_registrations: list[str] = []
        logging.getLogger().addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        template = str(record.msg)
        if "callback %s raised" in template:
            _add(self.failed_hooks, record.getMessage())
        elif REFUSAL.match(template):
            _add(self.refused_registrations, _in_short(record.getMessage()))
        # Hermes may log only the message. The exception is still at hand then.
        if error := (record.exc_info or sys.exc_info())[1]:
            self._keep_traceback(error)

    def _keep_traceback(self, error: BaseException) -> None:
        frames = traceback.extract_tb(error.__traceback__)
        own = next((frames[at:] for at, frame in enumerate(frames) if frame.filename.startswith(self._folders)), [])
        if own or isinstance(error, SyntaxError):
            lines = [*traceback.format_list(own), *traceback.format_exception_only(error)]
            _add(self.tracebacks, "Traceback (most recent call last):\n" + "".join(lines).rstrip())


def _add(texts: list[str], text: str) -> None:
    if text not in texts:
        texts.append(text)


def _in_short(message: str) -> str:
    if found := re.search(r"registered unknown (\w+) '(.*?)' \(valid: (.*)\)", message):
        kind, name, valid = found.groups()
        hint = "".join(f"; did you mean `{it}`?" for it in difflib.get_close_matches(name, valid.split(", "), 1))
        return f"Hermes never calls a {kind} `{name}`{hint}"
    if found := re.search(r"(?:REJECTED: '|shadow global tool )([\w-]+)", message):
        return f"Hermes has a tool `{found[1]}` already; give yours another name"
    return message
