"""Runs a plugin from its folder in the home, as Hermes would, and never mixes two versions of it."""

import contextlib
import importlib.metadata
import importlib.util
import os
import re
import sys
import tomllib
from importlib.machinery import (
    EXTENSION_SUFFIXES,
    SOURCE_SUFFIXES,
    ExtensionFileLoader,
    FileFinder,
    ModuleSpec,
    PathFinder,
    SourceFileLoader,
)
from pathlib import Path
from types import ModuleType
from typing import Any

# The packer knows this name too.
FROM_ABOVE = "_from_above"
NOT_PACKAGES = ("__init__", "conftest", "docs", "examples", "scripts", "setup", "test", "tests")
LOADERS = ((ExtensionFileLoader, EXTENSION_SUFFIXES), (SourceFileLoader, SOURCE_SUFFIXES))


class PlacedFolder:
    """A plugin's folder in the home, and the locked copy of it in this process's site."""

    def __init__(self, placed: Path, locked: Path, wheel: str) -> None:
        self.placed = placed
        self.locked = locked
        self._real = Path(os.path.realpath(placed))
        self._wheel = wheel
        sys.path_hooks.insert(0, self._finder_for)
        for entry in list(sys.path_importer_cache):
            if placed.name in entry:
                sys.path_importer_cache.pop(entry, None)

    def is_current(self) -> bool:
        """False once an apply has begun to put another version there."""
        try:
            return (self.placed / ".hermesctl" / "wheel").read_text(encoding="ascii") == self._wheel
        except (OSError, ValueError):
            return False

    def run(self, path: str, namespace: dict[str, Any]) -> None:
        """Runs the plugin's own file in the module that Hermes has made for our starter."""
        source = (self.placed / ".hermesctl" / "original" if self.is_current() else self.locked) / path
        name = namespace["__name__"]
        code = SourceFileLoader(name, str(source)).get_code(name)
        assert code
        exec(code, namespace)

    def _finder_for(self, entry: str) -> FileFinder:
        real = Path(os.path.realpath(entry))
        if not real.is_relative_to(self._real) or real.is_file():
            raise ImportError
        return _Finder(entry, self.locked / real.relative_to(self._real), self)


def offer_own_packages(folder: Path) -> None:
    """Lets a plugin import its repository's code by name.

    By hand, Hermes's package manager installs a plugin that is a Python project, and a link keeps what is above it.
    """
    roots = [folder / FROM_ABOVE] if (folder / FROM_ABOVE).is_dir() else []
    project = {}
    with contextlib.suppress(OSError, ValueError, LookupError):
        project = tomllib.loads((folder / "pyproject.toml").read_text(encoding="utf-8-sig"))["project"]
        roots += [folder / "src", folder]
    if roots:
        sys.meta_path.append(_OwnPackages(roots, project))


def import_from(library: Path, name: str) -> None:
    """Replaces the module that is being imported with the one of its name in `library`, if there is one."""
    spec = PathFinder.find_spec(name, [str(library)])
    if spec and spec.loader:
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])


def restore_starters(placed: Path, locked: Path, tree: dict[str, Any]) -> None:
    """Hermes does not find a dashboard in a package, so some plugins copy theirs into the home, over our starters."""
    with contextlib.suppress(OSError):
        if (placed / ".hermesctl" / "wheel").read_text(encoding="ascii") == tree["wheel"]:
            for path, starter in tree.get("stand_ins", {}).items():
                if (placed / path).read_bytes() == (locked / path).read_bytes():
                    (placed / path).write_bytes(starter.encode())


class _OwnPackages(importlib.metadata.Distribution):
    """Finds a project's packages and its metadata. It comes after Python's own finders, so it hides nothing."""

    def __init__(self, roots: list[Path], project: dict[str, Any]) -> None:
        self._roots = [str(it) for it in roots]
        self._name = str(project.get("name", ""))
        self._version = str(project.get("version", "0"))

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, self._roots) if path is None and name not in NOT_PACKAGES else None
        # Any folder would pass for a package with no `__init__.py`.
        is_from_above = self._roots[0].endswith(FROM_ABOVE) and Path(self._roots[0], name).is_dir()
        return spec if spec and (spec.loader or is_from_above) else None

    def find_distributions(self, context: Any = None) -> list[importlib.metadata.Distribution]:
        """Only when it is asked for by name: in a list of all packages, Hermes would take it for its own."""
        asked = re.sub(r"[-_.]+", "-", getattr(context, "name", None) or "").lower()
        return [self] if asked and asked == re.sub(r"[-_.]+", "-", self._name).lower() else []

    def read_text(self, filename: str) -> str | None:
        return f"Name: {self._name}\nVersion: {self._version}\n" if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Any:
        return Path(self._roots[-1], path)


class _Finder(FileFinder):
    """Finds the modules of one folder of a plugin, in the version that this process began with."""

    def __init__(self, path: str, locked: Path, folder: PlacedFolder) -> None:
        super().__init__(path, *LOADERS)
        self._locked = FileFinder(str(locked), *LOADERS)
        self._folder = folder

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> ModuleSpec | None:
        if self._folder.is_current():
            return super().find_spec(fullname, target)
        spec = self._locked.find_spec(fullname, target)
        if spec is None:
            return None
        # The module still finds its settings and its data beside `__file__`.
        if isinstance(spec.loader, SourceFileLoader):
            spec.origin = self._in_home(spec.loader.path)
        if spec.submodule_search_locations is not None:
            spec.submodule_search_locations = [self._in_home(it) for it in spec.submodule_search_locations]
        return spec

    def _in_home(self, locked: str) -> str:
        return os.path.join(self.path, os.path.relpath(locked, self._locked.path))
