"""Wraps functions of Hermes's as their modules are imported. Importing one earlier would change how Hermes starts."""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any

Function = Callable[..., Any]
Decorator = Callable[[Function], Function]


class Wrappers:
    """It stands among Python's finders of modules, and leaves the finding to the others."""

    def __init__(self) -> None:
        # The names that this Hermes has turned out to lack.
        self.missing: set[str] = set()
        self._waiting: dict[str, list[tuple[str, Decorator]]] = {}
        self._lock = threading.RLock()
        sys.meta_path.insert(0, self)

    def add(self, module: str, name: str, decorator: Decorator) -> None:
        """`name` is that of a function, or `Class.method`."""
        with self._lock:
            self._waiting.setdefault(module, []).append((name, decorator))
        self.catch_up()

    def catch_up(self) -> None:
        """Sees to the modules whose import had begun before `add`."""
        for name in list(self._waiting):
            module = sys.modules.get(name)
            if module and not getattr(module.__spec__, "_initializing", False):
                self._wrap_in(name)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._waiting:
            return None
        finders = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (it.find_spec(name, path, target) for it in finders if hasattr(it, "find_spec"))
        spec = next(filter(None, specs), None)
        with contextlib.suppress(AttributeError):
            self._wrap_after_loading(getattr(spec, "loader", None))
        return spec

    def _wrap_after_loading(self, loader: Any) -> None:
        execute = loader.exec_module

        def exec_module(module: Any) -> None:
            execute(module)
            self._wrap_in(module.__name__)

        loader.exec_module = exec_module

    def _wrap_in(self, module: str) -> None:
        with self._lock:
            for name, decorator in self._waiting.pop(module, []):
                *owners, last = name.split(".")
                try:
                    owner = functools.reduce(getattr, owners, sys.modules[module])
                    original = getattr(owner, last)
                    setattr(owner, last, functools.wraps(original)(decorator(original)))
                except Exception:
                    self.missing.add(f"{module}.{name}")
