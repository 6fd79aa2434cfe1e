"""Runs a plugin from its folder in the home, as Hermes would, and never mixes two versions of it."""

import os
import sys
from importlib.machinery import (
    EXTENSION_SUFFIXES,
    SOURCE_SUFFIXES,
    ExtensionFileLoader,
    FileFinder,
    ModuleSpec,
    SourceFileLoader,
)
from pathlib import Path
from types import ModuleType
from typing import Any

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
