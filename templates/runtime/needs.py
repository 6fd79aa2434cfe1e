"""What a plugin needs and does not declare: the modules that it could not import, and the packages that have them."""

import contextlib
import importlib.metadata
import importlib.util
import re
import sys
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

# Well-known packages, by their modules. Anyone can register any other name, so no other is ever suggested.
KNOWN = {
    "Crypto": "pycryptodome",
    "PIL": "pillow",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python-headless",
    "dateutil": "python-dateutil",
    "discord": "discord.py",
    "docx": "python-docx",
    "fitz": "pymupdf",
    "git": "gitpython",
    "jwt": "pyjwt",
    "nacl": "pynacl",
    "paho": "paho-mqtt",
    "serial": "pyserial",
    "sklearn": "scikit-learn",
    "telegram": "python-telegram-bot",
    "websocket": "websocket-client",
    "yaml": "pyyaml",
}
KNOWN |= {name: name for name in ("aiohttp", "boto3", "cryptography", "httpx", "lxml", "numpy", "pandas", "requests")}
REQUIREMENT = re.compile(r"([A-Za-z0-9][\w.-]*)(\[[\w, .-]+\])?( *[<>=!~]=? *[\w.*]+ *,?)*")
IMPORT = re.compile(r"^\s*(?:from|import)\s+(\w+)", re.MULTILINE)
FOR_AUTHORS = ("black", "coverage", "flake8", "mypy", "pre-commit", "pytest", "ruff", "types-")
DEEPEST_INCLUDE = 5
INSTALL_COMMAND = re.compile(r"pip3? install ([^\n`#&|;]+)")
# A package's name is often its module's, with one of these.
AFFIXES = re.compile(r"^(python|py)-?|-?(python|py|sdk|client|api)$")


class MissedImports:
    """A finder after Python's own. It sees each import that fails, also where the plugin swallows the error."""

    def __init__(self) -> None:
        self._importers: dict[str, set[str]] = {}
        sys.meta_path.append(self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        frame = sys._getframe(1)
        while frame.f_back and "importlib" in frame.f_code.co_filename:
            frame = frame.f_back
        if path is None and frame.f_globals.get("__name__") != __name__:
            self._importers.setdefault(name, set()).add(frame.f_code.co_filename)

    def by_code_in(self, folders: list[Path]) -> list[str]:
        """A module that has turned up since, or is one of the plugin's own, does not count."""
        return [
            module
            for module, files in list(self._importers.items())
            if any(Path(file).is_relative_to(folder) for file in files.copy() for folder in folders)
            and _is_missing(module)
            and not any((folder / module).exists() or (folder / f"{module}.py").exists() for folder in folders)
        ]


def _is_missing(module: str) -> bool:
    is_hermess = module.startswith(("hermes_cli", "hermes_plugins", "_"))
    return module not in {*sys.stdlib_module_names, *sys.modules} and not (
        is_hermess or importlib.util.find_spec(module)
    )


def describe(modules: list[str], folder: Path, package: str, library: Path) -> list[dict[str, Any]]:
    """`folder` has the plugin's code, and `package` is its distribution in `library`."""
    if not modules:
        return []
    lines = filter(_is_for_this_machine, _required_lines(folder / "requirements.txt"))
    listed = [it for it in _requirements(lines) if not _is_installed(it)]
    imported = _imported_in(folder)
    used = [it for it in listed if any(_provides(it, module) for module in {*imported, *modules})]
    unexplained = [it for it in listed if it not in used and not _name(it).startswith(FOR_AUTHORS)]
    mentioned = [*_mentioned(folder, package, library), *_requirements(_hermes_extras())]
    needs = []
    for module in modules:
        is_listed = any(_provides(it, module) for it in listed)
        named = [it for it in mentioned if _provides(it, module)] or ([KNOWN[module]] if module in KNOWN else [])
        # The next import from the list would fail too. And one of the rest may have a module of another name.
        packages = used if is_listed else named[:1] or (unexplained and used + unexplained)
        needs.append({"module": module, "packages": packages, "is_listed": is_listed})
    return needs


def _lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8-sig", errors="replace").splitlines() if path.is_file() else []


def _required_lines(path: Path, depth: int = 0) -> Iterator[str]:
    """Follows `-r`, and leaves out what a comment calls optional: on its line, or above its paragraph."""
    is_optional = False
    for line in map(str.strip, _lines(path)):
        says_optional = "optional" in line.partition("#")[2].lower()
        if not line or line.startswith("#"):
            is_optional = says_optional or (is_optional and bool(line))
        elif (included := re.match(r"(?:-r|--requirement)[ =]*(\S+)", line)) and depth < DEEPEST_INCLUDE:
            yield from _required_lines(path.parent / included[1], depth + 1)
        elif not (is_optional or says_optional):
            yield line


def _imported_in(folder: Path) -> set[str]:
    files = (it for it in folder.rglob("*.py") if not re.search(r"(^|/)(conf)?test", it.relative_to(folder).as_posix()))
    return {name for path in files for name in IMPORT.findall("\n".join(_lines(path)))}


def _is_for_this_machine(line: str) -> bool:
    """A marker that cannot be evaluated counts as not met."""
    marker = re.split(r"#|\s--|\\", line)[0].partition(";")[2].strip()
    with contextlib.suppress(Exception):
        return not marker or bool(importlib.import_module("packaging.markers").Marker(marker).evaluate())
    return False


def _requirements(lines: Iterable[str]) -> Iterator[str]:
    """Leaves out options, addresses, and Hermes itself."""
    for line in lines:
        text = re.split(r"\s*(?:;|#|\s--|\\)", line.strip())[0]
        if REQUIREMENT.fullmatch(text) and _name(text) != "hermes-agent":
            yield text.replace(" ", "")


def _mentioned(folder: Path, package: str, library: Path) -> Iterator[str]:
    """The packages that the plugin's own files name: as extras, in lists, or in a command to install them."""
    texts = ["\n".join(_lines(folder / name)) for name in ("README.md", "after-install.md", "plugin.yaml")]
    for distribution in importlib.metadata.distributions(name=package, path=[str(library)]):
        yield from _requirements(distribution.requires or [])
        texts.append(distribution.read_text("METADATA") or "")
    with contextlib.suppress(OSError, ValueError, LookupError):
        extras = tomllib.loads("\n".join(_lines(folder / "pyproject.toml")))["project"]["optional-dependencies"]
        yield from _requirements(str(line) for lines in extras.values() for line in lines)
    for path in folder.glob("requirements*.txt"):
        yield from _requirements(_lines(path))
    for command in INSTALL_COMMAND.findall("\n".join(texts)):
        yield from _requirements(word.strip("\"'") for word in command.split())


def _hermes_extras() -> Iterator[str]:
    for name, distributions in importlib.metadata.packages_distributions().items():
        if name == "hermes_cli":
            yield from importlib.metadata.requires(distributions[0]) or []


def _name(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement)[0]).lower()


def _provides(requirement: str, module: str) -> bool:
    name = _name(requirement)
    return _name(KNOWN.get(module, module)) == name or AFFIXES.sub("", name) == AFFIXES.sub("", _name(module))


def _is_installed(requirement: str) -> bool:
    return any(importlib.metadata.distributions(name=_name(requirement)))
