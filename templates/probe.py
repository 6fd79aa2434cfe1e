"""Describes the Python that Hermes runs in, as JSON in the file named first. It starts nothing of Hermes."""

import contextlib
import importlib.metadata
import importlib.util
import json
import os
import platform
import re
import sys
import sysconfig
from pathlib import Path
from typing import Any

GROUPS = ("hermes_agent.plugins", "hermes_agent.memory_providers")


def packages() -> dict[str, Any]:
    found: dict[str, Any] = {}
    for dist in importlib.metadata.distributions():
        metadata = dist.metadata
        if not metadata or "Name" not in metadata or "Version" not in metadata:
            continue
        name = re.sub(r"[-_.]+", "-", metadata["Name"]).lower()
        if not re.fullmatch(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?", name):
            continue
        requires = metadata.get_all("Requires-Dist") or []
        found.setdefault(
            name,
            {
                "version": metadata["Version"],
                "optional": [line for line in requires if "extra" in line.partition(";")[2]],
                "plugins": [entry.name for entry in dist.entry_points if entry.group in GROUPS],
                "folder": str(dist.locate_file("")),
                "is_direct": dist.read_text("direct_url.json") is not None,
            },
        )
    return found


def distribution() -> dict[str, Any]:
    """The one that has the `hermes` command, and what it requires with no extra."""
    owners = (entry.dist for entry in importlib.metadata.entry_points(group="console_scripts", name="hermes"))
    owner = next(owners, None)
    lines = (owner.requires if owner else None) or []
    names = [re.split(r"[^\w.-]", line)[0] for line in lines if "extra" not in line.partition(";")[2]]
    return {"distribution": owner.name if owner else None, "always_required": names}


def markers() -> dict[str, str]:
    return {
        "implementation_name": sys.implementation.name,
        "implementation_version": ".".join(map(str, sys.implementation.version[:3])),
        "os_name": os.name,
        "platform_machine": platform.machine(),
        "platform_python_implementation": platform.python_implementation(),
        "platform_release": platform.release(),
        "platform_system": platform.system(),
        "platform_version": platform.version(),
        "python_full_version": ".".join(map(str, sys.version_info[:3])),
        "python_version": ".".join(map(str, sys.version_info[:2])),
        "sys_platform": sys.platform,
    }


def wheel_platform() -> dict[str, Any]:
    """The family of platform tags that fits, the newest version of it, and the processor."""
    name = re.sub(r"[-.]", "_", sysconfig.get_platform())
    family, version, arch = name, "0.0", name.partition("_")[2]
    if sys.platform == "darwin":
        family, version, arch = "macosx", platform.mac_ver()[0], platform.machine()
    elif name.startswith("linux_"):
        libc, libc_version = platform.libc_ver()
        family, version = ("manylinux", libc_version) if libc == "glibc" else ("musllinux", "1.2")
    return {"name": name, "family": family, "version": [int(n) for n in f"{version}.0".split(".")[:2]], "arch": arch}


def hermes_code() -> Path | None:
    spec = importlib.util.find_spec("hermes_cli")
    return Path(spec.origin).parent if spec and spec.origin else None


def source_version(code: Path) -> str | None:
    """A source install that manages its own environments has no version in its metadata."""
    with contextlib.suppress(Exception):
        return str(json.loads((code.parent / "install-stamp.json").read_bytes())["baseVersion"])
    with contextlib.suppress(Exception):
        return str(importlib.import_module("hermes_cli.version_info").get_version_info().base_version)
    found = re.search(r'^__version__ = "(.+?)"', (code / "__init__.py").read_text(encoding="utf-8"), re.MULTILINE)
    return found[1] if found else None


def revision(code: Path) -> str | None:
    with contextlib.suppress(Exception):
        return str(json.loads((code.parent / "install-stamp.json").read_bytes())["commit"])
    return None


def environment() -> Path | None:
    folders = (folder for entry in sys.path if entry.endswith("site-packages") for folder in Path(entry).parents[:3])
    return next((folder for folder in folders if (folder / "pyvenv.cfg").is_file()), None)


def source_of(code: Path | None, pattern: str) -> str:
    """The text of some of Hermes's files, by their path from the folder that holds `hermes_cli`.

    Hermes often splits a module into several with the same prefix, so most patterns end in `*.py`.
    """
    paths = sorted(code.parent.glob(pattern)) if code else []
    return "\n".join(path.read_text(encoding="utf-8", errors="replace") for path in paths if path.is_file())


def constant(source: str, name: str) -> str | None:
    found = re.search(rf"""^{name}(?:: \w+)? = ["']?([\w.-]+)""", source, re.MULTILINE)
    return found[1] if found else None


def capabilities() -> dict[str, Any] | None:
    """Hermes's own list of what needs the user's consent, where it keeps one."""
    with contextlib.suppress(Exception):
        registry = importlib.import_module("hermes_cli.plugin_capabilities").CAPABILITY_REGISTRY
        return {
            name: {"switch": list(getattr(it, "legacy_path", None) or ()), "description": str(it.description)}
            for name, it in registry.items()
        }
    return None


def features(code: Path | None) -> dict[str, Any]:
    plugin_system = source_of(code, "hermes_cli/plugin*.py") + source_of(code, "hermes_cli/plugin*/*.py")
    gateway_commands = source_of(code, "hermes_cli/gateway*.py") + source_of(code, "hermes_cli/subcommands/gateway*.py")
    gateway = source_of(code, "gateway/run*.py") + source_of(code, "gateway/control*.py")
    newest_manifest = constant(plugin_system, "SUPPORTED_MANIFEST_VERSION")
    scanners = {
        "memory": "memory",
        "cron": "cron_providers",
        "context": "context_engine",
        "computer-use": "computer_use",
    }
    providers = [kind for kind, it in scanners.items() if "user_plugins" in source_of(code, f"plugins/{it}/*.py")]
    return {
        "folder_providers": providers,
        "loads_portable_plugins": bool(source_of(code, "hermes_cli/agent_plugins*.py")),
        "loads_languages": "provides_locales" in plugin_system,
        "scans_plugins": "def scan_plugin" in source_of(code, "tools/plugin_guard*.py"),
        "tolerates_memory_providers": "def register_memory_provider" in plugin_system,
        "knows_supervisors": "--external-supervisor" in gateway_commands,
        "sends_messages": bool(source_of(code, "hermes_cli/send_cmd*.py")),
        "shares_gateway": bool(source_of(code, "hermes_cli/gateway_multiplex*.py")),
        "loads_each_profile": "discover_plugins()" in source_of(code, "gateway/run_*.py"),
        "reloads_plugins": "reload-plugins" in gateway,
        "calls_entry_points": "module:function" in plugin_system,
        "clients_start_gateways": "def ensure_gateway_runtime" in gateway_commands,
        "launch_lock": constant(gateway_commands, "LAUNCH_LOCK_NAME"),
        "checks_requires_hermes": "def requires_hermes_error" in plugin_system,
        "rejects_duplicate_keys": bool(source_of(code, "hermes_yaml.py")),
        "newest_manifest": int(newest_manifest) if newest_manifest else None,
        "capabilities": capabilities(),
    }


def main() -> None:
    code, venv, installed = hermes_code(), environment(), packages()
    if code and installed.get("hermes-agent", {}).get("version", "0.0.0") == "0.0.0":
        empty = {"optional": [], "plugins": [], "is_direct": True, "folder": str(code.parent)}
        installed["hermes-agent"] = {
            **installed.get("hermes-agent", empty),
            "version": source_version(code) or "unknown",
        }
    facts = {
        "abi": "cp{}{}{}".format(*sys.version_info[:2], "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""),
        "platform": wheel_platform(),
        "markers": markers(),
        "packages": installed,
        "search_path": [entry for entry in sys.path if os.path.isdir(entry)],
        "code": code and str(code),
        "environment": venv and str(venv),
        "is_bootstrapped": sys.prefix == sys.base_prefix,
        "features": features(code),
        **distribution(),
        "revision": code and revision(code),
    }
    Path(sys.argv[1]).write_text(json.dumps(facts), encoding="utf-8")


main()
