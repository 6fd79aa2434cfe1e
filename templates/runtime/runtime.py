"""Runs inside Hermes: puts one generation's wheels on the path, loads its plugins, and leaves a receipt.

It and the modules beside it use the standard library only.
"""

import asyncio
import atexit
import contextlib
import functools
import importlib
import importlib.metadata
import importlib.util
import json
import os
import signal
import site
import sys
import sysconfig
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

# The generation's link runs this file, and gives it the generation's folder and its own.
FOLDER: Path = globals()["FOLDER"]
CODE: Path = globals()["CODE"]
STATE = FOLDER.parents[1]
HOME = STATE.parent
# These five are set by `_take_up`. A gateway that reloads its plugins takes up more than one generation.
GENERATION_NAMES: list[str] = []
GENERATION: dict[str, Any] = {}
ENTRIES: dict[str, Any] = {}
SITE: Path
LIB: Path
ABI = "cp{}{}{}".format(*sys.version_info[:2], "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else "")
IS_GATEWAY = "gateway" in sys.argv and not {"status", "stop", "install", "list"} & set(sys.argv)
# Under `plugins.isolation: host`, Hermes loads plugins in a child process.
IS_PLUGIN_HOST = "".join(sys.argv[:1]).endswith("plugin_host_child.py")
SLOW_SECONDS = 1.5
ASK_AGAIN_SECONDS = 5
LOAD_AGAIN_SECONDS = (0.5, 2)
# Hermes imports a general plugin below this name, and a provider below others.
GENERAL_PREFIX = "hermes_plugins."
# By these, the lines of our loaders and starters are told from a plugin's in a traceback.
OUR_CALLS = ("_runtime().", "runtime.register(", "_hermesctl_start(")

_receipt: dict[str, Any] = {}
_receipt_lock = threading.RLock()
_availability: dict[str, bool] = {}
# Why the `register` of a provider's folder last failed.
_provider_errors: dict[str, BaseException] = {}
_placed_folders: dict[Path, Any] = {}
_observers: list[Any] = []
_missed_imports: list[Any] = []
_written_sizes: dict[Path, int] = {}
_started = threading.Event()
_is_stopping = False


def _take_up(name: str) -> None:
    global SITE, LIB
    GENERATION["loads_as"] = None
    GENERATION.update(json.loads((FOLDER.with_name(name) / "generation.json").read_text(encoding="utf-8")))
    GENERATION_NAMES.append(name)
    SITE = STATE / "sites" / (GENERATION["site"] or "none")
    LIB = SITE / "lib"
    for plugin in GENERATION["plugins"].values():
        ENTRIES.update(plugin["entries"])


def _own_module(name: str, file: str = "") -> Any:
    """One of the modules beside this one. Few processes need all of them."""
    full_name = f"{__name__}_{name}"
    with _receipt_lock:
        if full_name not in sys.modules:
            spec = importlib.util.spec_from_file_location(full_name, CODE / (file or f"{name}.py"))
            assert spec and spec.loader
            sys.modules[full_name] = module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
        return sys.modules[full_name]


def _accept_invitation() -> None:
    """Before it has Hermes reload, an apply names a generation that only adds plugins to the one that is loaded."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError), _receipt_lock:
        invitation = json.loads((STATE / "run" / "reload.json").read_bytes())
        if invitation["pid"] == os.getpid() and invitation["extends"] == GENERATION_NAMES[-1]:
            _take_up(invitation["generation"])
            if _receipt:
                _receipt.update(_identity(), author=_receipt["author"])


def add_site() -> None:
    """Our folder goes last, so that Hermes's own packages always win."""
    if str(LIB) in sys.path or not GENERATION["site"]:
        return
    if GENERATION["abi"] != ABI:
        raise RuntimeError(f"installed for {GENERATION['abi']}, but Hermes now runs on {ABI}; run `hermesctl apply`")
    site.addsitedir(str(LIB))
    _missed_imports.append(_own_module("needs").MissedImports())
    _own_module("patches").share_site_with_children(LIB, [LIB, HOME / "plugins"])
    # An old-style namespace package works out its folders once, and Hermes may have imported it already.
    for name, module in sys.modules.copy().items():
        folder = LIB.joinpath(*name.split("."))
        if {"extend_path", "__path__"} <= getattr(module, "__dict__", {}).keys() and folder.is_dir():
            module.__path__ = [*module.__path__, str(folder)]
    if (SITE / "bin").is_dir():
        os.environ["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), str(SITE / "bin")])
    if GENERATION["child_modules"]:
        _own_module("patches").serve_child_modules(GENERATION["child_modules"], LIB)
    if GENERATION["log_texts"]:
        _own_module("patches").listen_to_logs(GENERATION["log_texts"], [STATE / "sites", HOME / "plugins"], _note_log)


def needs_of(name: str, home: Path = HOME) -> list[dict[str, Any]]:
    """The modules that this plugin's own code has failed to import so far, and the packages that have them."""
    with contextlib.suppress(Exception):
        entry = ENTRIES[name]
        [package] = [it["package"] for it in GENERATION["plugins"].values() if name in it["entries"]]
        parts = entry["target"].partition(":")[0].split(".")
        locked = LIB.joinpath(*parts) if "whole" in entry else LIB / parts[0]
        placed = [home / path for path, tree in GENERATION.get("trees", {}).items() if tree["entry"] == name]
        modules = _missed_imports[0].by_code_in([locked, locked.with_suffix(".py"), *placed])
        folder = locked / entry.get("whole", {}).get("inner", "")
        described: list[dict[str, Any]] = _own_module("needs").describe(modules, folder, package, LIB)
        return described
    return []


def _note_log(text: str) -> None:
    """The receipt has the awaited texts that this process logged, latest last."""
    with _receipt_lock:
        if _receipt["logged"][-1:] != [text]:
            _receipt["logged"] = [*(other for other in _receipt["logged"] if other != text), text]
            record()


def find_register(name: str, role: dict[str, Any] | None = None) -> Callable[[Any], object]:
    """`role` has a target and a kind. It is the entry itself, or the provider that it can be as well."""
    role = role or ENTRIES[name]
    target, kind = role["target"], role["kind"]
    found = _module(name, target.partition(":")[0])
    for part in filter(None, target.partition(":")[2].split(".")):
        found = getattr(found, part)
    if kind == "model":
        # Its import is what registers it.
        return lambda _: found() if callable(found) else None
    if kind == "memory" and (isinstance(found, type) or not (callable(found) or hasattr(found, "register"))):
        return lambda ctx: ctx.register_memory_provider(_own_module("providers").memory_provider_class(found)())
    function: Callable[[Any], object] = getattr(found, "register", found)
    if not callable(function):
        raise AttributeError(f"the entry point `{name} = {target}` has no register() function")
    return function


def _module(name: str, module_name: str) -> Any:
    add_site()
    _ensure_no_other_version(name)
    module = importlib.import_module(module_name)
    origin = getattr(module, "__file__", None)
    # A gateway that serves several profiles has each one's folder on its path, with the same versions in them.
    if origin and not any(folder.match("hermesctl/sites/*/lib") for folder in Path(origin).parents):
        raise ImportError(f"the module {module_name} is hidden by another of that name, {origin}")
    return module


def import_in_place_of_loader(module_name: str) -> None:
    add_site()
    _own_module("folders").import_from(LIB, module_name)


def _ensure_no_other_version(name: str) -> None:
    """One process holds one version of a package: that of the profile whose folder is first on the path."""
    [ours] = [plugin["wheels"] for plugin in GENERATION["plugins"].values() if name in plugin["entries"]]
    earlier = sys.path[: sys.path.index(str(LIB))] if str(LIB) in sys.path else []
    runtimes = [vars(module) for key, module in sys.modules.copy().items() if key.startswith("_hermesctl_")]
    for other in runtimes:
        state = other.get("STATE", STATE)
        if state == STATE or not any(entry.startswith(str(state)) for entry in earlier):
            continue
        for plugin in other["GENERATION"]["plugins"].values():
            for package, wheel in plugin["wheels"].items():
                # Hermes imports a folder once for each profile.
                if ours.get(package, wheel) != wheel and not package.startswith("folder-plugin-"):
                    raise ImportError(f"this gateway has loaded another version of {package}, for {state.parent}")


def exported(loader: Path, attribute: str) -> Any:
    name = loader.parent.name
    role = ENTRIES.get(name, {}).get("optional") or ENTRIES.get(name, {})
    if role.get("kind") != "memory" or name in LEFT_OUT:
        raise AttributeError(attribute)
    below = ".cli" if loader.stem == "cli" else ""
    return getattr(_module(name, role["target"].partition(":")[0] + below), attribute)


def register(name: str, context: Any, module_name: str = GENERAL_PREFIX) -> None:
    """A wheel's loader calls this. `module_name` is the one that Hermes has given to the loader."""
    _accept_invitation()
    if name == "hermesctl" and name not in ENTRIES:
        record()
        return _watch(name, None)
    if name not in ENTRIES:
        raise RuntimeError(f"{name} was installed after this process started; restart it")
    if _is_left_out(name):
        return None
    entry = ENTRIES[name]
    if _is_optional_role(entry, module_name):
        find_register(name, entry["optional"])(context)
        return None
    if entry["kind"] == "general" and hasattr(context, "_manager"):
        # A Hermes that lacks one of the names does not guard by them.
        with contextlib.suppress(AttributeError, ImportError):
            _own_module("patches").guard_overrides(entry["target"].partition(":")[0].partition(".")[0], context)
    with _loading(name):
        _register(name, context, lambda: find_register(name)(context))
    for path, tree in GENERATION.get("trees", {}).items():
        if tree["entry"] == name:
            _own_module("folders").restore_starters(HOME / path, LIB / tree["source"], tree)
    return None


def run_file(namespace: dict[str, Any], folder: Path, path: str) -> None:
    """The starter of a file in a plugin's folder calls this. `folder` starts at the home, and `path` at the folder."""
    _accept_invitation()
    tree = {Path(key): it for key, it in GENERATION.get("trees", {}).items()}.get(folder)
    if tree is None:
        raise RuntimeError(f"{folder} was installed after this process started; restart it")
    name = tree["entry"]
    entry = ENTRIES[name]
    with _receipt_lock:
        if folder not in _placed_folders:
            placed = _own_module("folders").PlacedFolder(HOME / folder, LIB / tree["source"], tree["wheel"])
            _own_module("folders").offer_own_packages(HOME / folder / entry.get("whole", {}).get("inner", ""))
            _placed_folders[folder] = placed

    def run() -> None:
        # A script may be run with another Hermes's Python.
        if namespace["__name__"] != "__main__" or GENERATION["abi"] == ABI:
            add_site()
            _ensure_no_other_version(name)
        _placed_folders[folder].run(path, namespace)

    is_package = "whole" in entry and path == entry["whole"]["inner"] + "__init__.py"
    if _is_left_out(name):
        namespace["register"] = lambda _: None
    elif not is_package or _is_optional_role(entry, namespace["__name__"]):
        run()
    elif entry["kind"] == "model":
        with _loading(name):
            _register(name, None, run)
    else:
        with _loading(name):
            run()
            _observe_register(name, namespace)


def _is_left_out(name: str) -> bool:
    if name in LEFT_OUT:
        record(name, state="failed", error="the supervisor has left it out", is_left_out=True)
    return name in LEFT_OUT


def _is_optional_role(entry: dict[str, Any], module_name: str) -> bool:
    """Whether Hermes wants the provider that a general plugin can be as well. The observer proves that one."""
    return "optional" in entry and not module_name.startswith(GENERAL_PREFIX)


def _observe_register(name: str, namespace: dict[str, Any]) -> None:
    """Puts a `register` of ours in front of the folder's own."""
    own = getattr(sys.modules.get(namespace["__name__"]), "register", namespace.get("register"))
    is_general = ENTRIES[name]["kind"] == "general"
    if own is None and is_general:
        raise AttributeError("its __init__.py has no register() function")
    if own is None:
        return

    @functools.wraps(own)
    def register_plugin(context: Any) -> None:
        with _loading(name):
            _register(name, context, lambda: own(context))

    @functools.wraps(own)
    def register_provider(context: Any) -> None:
        try:
            own(context)
        except Exception as error:
            # Hermes goes on to look for the provider's class, so this may not be the end.
            _provider_errors[name] = error
            raise

    if is_general:
        namespace["register"] = register_plugin
    elif callable(own):
        namespace["register"] = register_provider


@contextlib.contextmanager
def _loading(name: str) -> Iterator[None]:
    """Puts a failure of the plugin's code into the receipt, and where that code is while it is slow."""
    # Hermes makes a new memory provider for each conversation, and the proof stands meanwhile.
    if name not in _availability:
        record(name, state="loading")
    _watch(name, None)
    done = threading.Event()
    threading.Thread(target=_trace_while_slow, args=(name, threading.get_ident(), done), daemon=True).start()
    try:
        yield
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        _record_failure(name, error)
        # Hermes survives an ordinary error, but SystemExit would end the gateway.
        raise RuntimeError(describe(error)) from error
    finally:
        done.set()


def _record_failure(name: str, error: BaseException) -> None:
    whole_error = "".join(traceback.format_exception(error))
    record(name, state="failed", error=describe(error), traceback=whole_error, needs=needs_of(name))


def _register(name: str, context: Any, call: Callable[[], object]) -> None:
    """Makes the call by which the plugin registers itself, and records that it is loaded."""
    kind = ENTRIES[name]["kind"]
    if kind == "general":
        _watch(name, context)
        hooks = _note_calls(context, "register_hook")
        platforms = _note_calls(context, "register_platform")
        call()
        if getattr(context, "_load_abandoned", False):
            raise TimeoutError("it took longer than plugins.load_timeout_seconds, so Hermes went on without it")
        record(name, state="loaded", hooks=len(hooks), platforms=[str(it) for it in platforms])
        return
    providers = _own_module("providers")
    if kind == "model":
        before = providers.model_providers()
        call()
        is_registered = providers.model_providers() != before
    else:
        calls = _note_calls(context, providers.SLOTS[kind].method)
        call()
        is_registered = bool(calls)
    if not is_registered:
        raise LookupError(f"it registered no {kind} provider")
    if kind == "model" or name in _availability:
        record(name, state="loaded", is_available=_availability.get(name))


def _note_calls(context: Any, method: str) -> list[object]:
    """A list that grows by the first argument of each call of that method."""
    calls: list[object] = []
    with contextlib.suppress(AttributeError):
        original = getattr(context, method)

        def noting(*args: Any, **options: Any) -> Any:
            calls.append(args[0] if args else options.get("name"))
            return original(*args, **options)

        noting.__wrapped__ = original  # type: ignore[attr-defined]
        setattr(context, method, noting)
    return calls


def describe(error: BaseException, plugins: Path = HOME / "plugins") -> str:
    summary = f"{type(error).__name__}: {error}".removesuffix(": ")
    place = _innermost(traceback.extract_tb(error.__traceback__), plugins)
    return f"{summary} ({place})" if place else summary


def _innermost(stack: traceback.StackSummary, plugins: Path = HOME / "plugins") -> str | None:
    """The last line of a plugin's or a dependency's own code."""
    for frame in reversed(stack):
        path = Path(frame.filename)
        is_our_loader = any(call in (frame.line or "") for call in OUR_CALLS)
        for folder in (LIB, plugins):
            if path.is_relative_to(folder) and not is_our_loader:
                return f"{path.relative_to(folder).as_posix().replace('.hermesctl/original/', '')}:{frame.lineno}"
    return None


def _trace_while_slow(name: str, thread: int, done: threading.Event) -> None:
    """A plugin that hangs raises nothing, so note where it is."""
    while not done.wait(SLOW_SECONDS):
        place = _innermost(traceback.extract_stack(sys._current_frames().get(thread)))
        with _receipt_lock:
            entry = _receipt["entries"][name]
            if entry["state"] == "loading" and entry.get("place") != place:
                entry["place"] = place
                _write_receipt()


def record(name: str | None = None, **outcome: object) -> None:
    """Rewrites this process's receipt, with the outcome for one entry point if one is named."""
    with _receipt_lock:
        if _receipt.get("author", {}).get("pid") != os.getpid():
            _receipt.update(_identity(), entries=_receipt.get("entries", {}), logged=[])
            if name in ENTRIES and ENTRIES[name]["kind"] == "general":
                _receipt["inherited_platforms"] = _platform_times()
            if not _receipt["is_gateway"]:
                atexit.register(_receipt_path().unlink, missing_ok=True)
        if name:
            _receipt["entries"][name] = outcome
        _write_receipt()


def _platform_times() -> dict[str, str] | None:
    """Plugins load before any platform connects, so these entries in Hermes's state file are an earlier gateway's."""
    try:
        if IS_GATEWAY and _observer().is_late:
            return None
        platforms = json.loads((Path(os.environ["HERMES_HOME"]) / "gateway_state.json").read_bytes())["platforms"]
        return {name: str(entry["updated_at"]) for name, entry in platforms.items()}
    except FileNotFoundError:
        return {}
    except Exception:
        return None


def _write_receipt() -> None:
    _write(_receipt_path(), _secrecy.cleaned(_receipt, HOME))


def _watch(name: str, context: Any) -> None:
    """A fault in the observer costs what it would have shown, and never a plugin."""
    with contextlib.suppress(Exception):
        observer = _observer() if IS_GATEWAY or IS_PLUGIN_HOST else None
        if observer and context is not None:
            observer.watch(name, context)


def _observer() -> Any:
    with _receipt_lock:
        if not _observers:
            module = _own_module("observer", "observer/__init__.py")
            _observers.append(
                module.Observer(STATE, ENTRIES, _own_module("providers"), _publish, lambda: _is_stopping, needs_of)
            )
            if IS_PLUGIN_HOST:
                _observers[0].count_calls()
            else:
                _observers[0].observe_gateway(start)
        return _observers[0]


def _publish(observed: dict[str, Any]) -> None:
    """Also puts back a receipt that someone has deleted or damaged."""
    with _receipt_lock:
        is_intact = False
        with contextlib.suppress(OSError):
            is_intact = _receipt_path().stat().st_size == _written_sizes.get(_receipt_path())
        if _receipt.get("observed") != observed or not is_intact:
            _receipt["observed"] = observed
            _write_receipt()


def _note_stop_signals() -> None:
    """Hermes's files do not tell a stop from outside from a crash. Its own handler still runs as before."""
    previous = signal.getsignal(signal.SIGTERM)
    if not callable(previous):
        return

    def note(number: int, frame: FrameType | None) -> None:
        global _is_stopping
        with contextlib.suppress(Exception):
            markers = (".gateway-planned-stop.json", ".gateway-takeover.json")
            gateway_home = Path(os.environ.get("HERMES_HOME") or HOME)
            is_planned = any((gateway_home / marker).exists() for marker in markers)
            if _receipt["author"]["pid"] == os.getpid():
                noted = {"schema": 1, "author": _receipt["author"], "is_planned": is_planned}
                _write(STATE / "run" / "signal.json", noted)
        _is_stopping = True
        previous(number, frame)

    signal.signal(signal.SIGTERM, note)
    signal.siginterrupt(signal.SIGTERM, False)


def _code_paths() -> dict[str, list[Path]]:
    """Where the code of each plugin lies, by its label."""
    paths: dict[str, list[Path]] = {}
    for label, plugin in GENERATION["plugins"].items():
        for name, entry in plugin["entries"].items():
            module = entry["target"].partition(":")[0].split(".")
            package = LIB.joinpath(*module) if "whole" in entry else LIB / module[0]
            in_home = [HOME / "plugins" / name, HOME / "plugins" / "model-providers" / name]
            paths.setdefault(label, []).extend([package, package.with_suffix(".py"), *in_home])
    return paths


def _note_ending(label: str | None) -> None:
    _write(STATE / "run" / "ending.json", {"schema": 1, "author": _receipt["author"], "plugin": label})


def start() -> None:
    """Runs on the gateway's event loop. Hermes looks for providers only on demand, so this asks for them."""
    if _started.is_set():
        return
    _started.set()
    record()
    beat()
    try:
        _observer().start()
    except Exception as error:
        _publish({"is_started": True, "survey": {"agent": [], "plugins": {}, "failure": describe(error)}})
    with contextlib.suppress(Exception):
        _note_stop_signals()
    for name, entry in ENTRIES.items():
        if entry["kind"] != "general":
            threading.Thread(target=_look_up_in_profile, args=(name,), daemon=True).start()


def _look_up_in_profile(name: str) -> None:
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(Exception):
            stack.enter_context(_observer().scope())
        _look_up(name)


def _look_up(name: str) -> None:
    kind = ENTRIES[name]["kind"]
    if _is_left_out(name):
        return
    try:
        if kind == "files":
            _observer().ensure_accepted(name)
            return record(name, state="loaded")
        providers = _own_module("providers")
        if lacking := providers.lacking_name(kind):
            return record(name, state="unknown", error=f"this Hermes has no `{lacking}`")
        provider = None
        if kind == "model":
            providers.model_providers()
        else:
            provider = _load_provider(name, providers.SLOTS[kind])
        is_in_plugin_host = type(provider).__module__ == "hermes_cli.plugin_host"
        if name not in _receipt["entries"] and not is_in_plugin_host:
            raise LookupError(f"Hermes did not ask for it; it may have a provider of its own called `{name}`")
        if provider is None and kind != "model" and _receipt["entries"][name]["state"] == "loading":
            raise _provider_errors.get(name) or LookupError(f"it registered no {kind} provider")
        while provider and not _note_availability(name, providers.is_available(provider)):
            time.sleep(ASK_AGAIN_SECONDS)
    except Exception as error:
        # A plugin with no code cannot be the one that asks for a missing name.
        if kind == "files" and isinstance(error, AttributeError | ImportError):
            record(name, state="unknown", error=describe(error))
        else:
            _record_failure(name, error)


def _load_provider(name: str, slot: Any) -> Any:
    """Hermes finds no provider in a module that another of its threads is still importing, so this asks again."""
    for pause in LOAD_AGAIN_SECONDS:
        provider = slot.load(name)
        if provider is not None or _receipt["entries"].get(name, {}).get("state") == "failed":
            return provider
        time.sleep(pause)
    return slot.load(name)


def _note_availability(name: str, is_available: bool) -> bool:
    if _availability.get(name) != is_available:
        _availability[name] = is_available
        record(name, state="loaded", is_available=is_available)
    return is_available


def beat(count: int = 0) -> None:
    """Runs on the gateway's own event loop, so it falls silent when that is blocked."""
    path = STATE / "run" / "heartbeat.json"
    sign = {"schema": 1, "author": _receipt["author"], "count": count, "uptime": _uptime()}
    if _is_served() and not _write_beat(path, sign):
        # An old beat would get a healthy gateway killed as frozen.
        with contextlib.suppress(OSError):
            path.unlink()
    seconds = 5.0
    with contextlib.suppress(OSError, ValueError, LookupError):
        seconds = json.loads((STATE / "remembered.json").read_bytes())["heartbeat_seconds"] or seconds
    asyncio.get_running_loop().call_later(seconds, beat, count + 1)


def _write_beat(path: Path, sign: dict[str, Any]) -> bool:
    """Renewing a beat takes room for two. With room for one, it would come and go, and so never be missed for long."""
    if os.path.exists(path):
        return _write(path, sign)
    spare = path.with_name("heartbeat.spare")
    is_written = _write(spare, sign) and _write(path, sign)
    with contextlib.suppress(OSError):
        spare.unlink()
    return is_written


def _is_served() -> bool:
    """False once a shared gateway has let this profile go. Its files may then be another gateway's."""
    with contextlib.suppress(Exception):
        return bool(_observers[0].is_served())
    return True


def _uptime() -> float:
    """A clock that every process on this machine shares, and that nobody can set."""
    if sys.platform == "win32":
        import ctypes

        ticks = ctypes.WinDLL("kernel32").GetTickCount64
        ticks.restype = ctypes.c_uint64
        return float(ticks() / 1000)
    return time.clock_gettime(time.CLOCK_MONOTONIC)


def _receipt_path() -> Path:
    return STATE / "run" / "receipts" / f"{os.getpid()}.json"


def _identity() -> dict[str, Any]:
    packages = {}
    for package in GENERATION["host_packages"]:
        packages[package] = "0.0.0" if package == "hermes-agent" else "none"
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            packages[package] = importlib.metadata.version(package)
    start = boot = None
    with contextlib.suppress(OSError):
        start = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[19])
        boot = int(Path("/proc/sys/kernel/random/boot_id").read_bytes()[:8], 16)
    return {
        "schema": 1,
        "author": {"pid": os.getpid(), "start": start, "boot": boot, "created": time.time(), "uptime": _uptime()},
        "is_gateway": IS_GATEWAY,
        "is_plugin_host": IS_PLUGIN_HOST,
        "runtime": CODE.name,
        "generation": GENERATION_NAMES[-1],
        "loads_as": GENERATION["loads_as"],
        "earlier_generations": GENERATION_NAMES[:-1],
        "abi": ABI,
        "packages": packages,
        "revision": _receipt.get("revision") or _revision(),
        "library": _receipt.get("library") or _library(),
    }


def _library() -> str | None:
    """The folder that Hermes imports its dependencies from, found by one that every version has."""
    with contextlib.suppress(Exception):
        return str(importlib.metadata.distribution("openai").locate_file(""))
    return None


def _revision() -> str | None:
    """The commit of a Hermes that runs from a checkout."""
    with contextlib.suppress(Exception):
        code = Path(sys.modules["hermes_cli"].__path__[0])
        return str(json.loads(code.with_name("install-stamp.json").read_bytes())["commit"])
    return None


def _write(path: Path, content: dict[str, Any]) -> bool:
    """A full or read-only disk costs the proof, never the plugin. After an uninstall, nothing is made again."""
    partial = path.with_suffix(f".{os.getpid()}.tmp")
    with contextlib.suppress(OSError):
        # A gateway that serves this profile runs on while Hermes deletes it, and marks it first.
        if (HOME.parent / ".deleted" / HOME.name).exists():
            return False
        # `hermes uninstall` deletes the home while the gateway is still stopping.
        if FOLDER.is_dir() and not _is_stopping:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            _written_sizes[path] = file.write(json.dumps(content, ensure_ascii=False).encode(errors="replace"))
        _replace(partial, path)
        return True
    return False


def _replace(new: Path, path: Path) -> None:
    """Windows does not replace a file while hermesctl, or a virus scanner, is reading it."""
    for _ in range(50 if os.name == "nt" else 0):
        with contextlib.suppress(PermissionError):
            new.replace(path)
            return
        time.sleep(0.02)
    new.replace(path)


def _left_out() -> set[str]:
    """The entry points that the supervisor keeps out of the gateway, since they may be what ends it."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        labels = json.loads((STATE / "stability.json").read_bytes())["left_out"] if IS_GATEWAY else []
        return {name for label in labels for name in GENERATION["plugins"].get(label, {}).get("entries", {})}
    return set()


_take_up(FOLDER.name)
_secrecy = _own_module("secrecy")
LEFT_OUT = _left_out()
if IS_GATEWAY:
    with contextlib.suppress(Exception):
        _own_module("endings").watch(_code_paths, _note_ending)


def _unlock_after_fork() -> None:
    """The thread that may have held the lock does not exist in the child."""
    global _receipt_lock
    _receipt_lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_after_fork)
