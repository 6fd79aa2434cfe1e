"""The main job of the Windows build, under Wine. scripts/windows-main-job.sh prepares the prefix and runs this.

It judges by Hermes's own files and by the list of processes, and goes by `status` only for what a plugin has reached.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from base64 import urlsafe_b64encode
from hashlib import sha256
from pathlib import Path

STANDINS = Path(__file__).resolve().parents[1] / "standins"
DRIVE = Path(os.environ["WINEPREFIX"], "drive_c")
USER = DRIVE / "users" / os.environ["USER"]
HOME = USER / "AppData/Local/hermes"
VENV = USER / "hermes-agent/venv"
WORK = USER / "work"
CONFIG = b"# Mine\r\nmodel_catalog:\r\n  enabled: false\r\n"

HELPER = "import time; open('helped', 'w').close(); time.sleep(9999)"
# It stands in for psy's Node program, which greets and then acknowledges each line.
PSY = """import sys
print('{"ok":true,"version":"1.0.0","schema_version":"1.0.0"}', flush=True)
for line in sys.stdin:
    print('{"ok":true}', flush=True)
"""


def windows(path):
    return "C:\\" + str(path.relative_to(DRIVE)).replace("/", "\\")


ENV = {name: os.environ[name] for name in os.environ if name.startswith("WINE")}
ENV |= {name: os.environ[name] for name in ("PATH", "USER", "LC_ALL", "LOCPATH")}
ENV |= {
    "HOME": tempfile.mkdtemp(),
    "WINEPATH": windows(VENV / "Scripts"),
    "PIP_NO_INDEX": "1",
    "PIP_FIND_LINKS": windows(DRIVE / "wheels"),
    "TIRITH_ENABLED": "false",
    "HERMES_DISABLE_LAZY_INSTALLS": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "HTTP_PROXY": "http://127.0.0.1:9",
    "HTTPS_PROXY": "http://127.0.0.1:9",
    "NO_PROXY": "127.0.0.1,localhost",
    # Wine's schtasks registers a task, and never runs it.
    "HERMESCTL_SERVICE_MANAGER": "none",
}


def run(*words, code=0):
    """Gives its output. That is a pipe, which a supervisor that kept it would never close."""
    print("$", *words, flush=True)
    # Under Wine, Python does not start with a file for its errors, and every child keeps a pipe for them.
    relay = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
    with relay.stdin as errors:
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": errors}
        ran = subprocess.run(["wine", *words], env=ENV, cwd=WORK, timeout=900, **streams)
    output = ran.stdout.decode(errors="backslashreplace")
    if "--json" not in words or ran.returncode != code:
        print(output, flush=True)
    assert ran.returncode == code, f"it ended with {ran.returncode}, not {code}"
    return output


def hermesctl(*words, code=0):
    return run(windows(DRIVE / "hermesctl.exe"), *words, code=code)


def wait_until(what, holds):
    deadline = time.monotonic() + 180
    while not holds():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.5)


def processes(word):
    """The host's ids of the processes with this in their command line."""
    return [int(pid) for pid in subprocess.run(["pgrep", "-f", word], capture_output=True).stdout.split()]


def serving_gateway():
    try:
        state = json.loads((HOME / "gateway_state.json").read_bytes())
    except (OSError, ValueError):
        return None
    return state.get("pid") if state.get("gateway_state") == "running" and processes("gateway run") else None


def notes(version, body):
    """Gives the wheel of a plugin that runs `body`. When told to, it starts a helper and crashes the gateway."""
    code = (
        "import os, pathlib, subprocess, sys, threading, time\n"
        "HOME = pathlib.Path(os.environ['HERMES_HOME'])\n"
        "def crash():\n"
        "    while not (HOME / 'crash').exists(): time.sleep(0.2)\n"
        "    (HOME / 'crash').unlink()\n"
        f"    subprocess.Popen([sys.executable, '-c', {HELPER!r}], cwd=HOME)\n"
        "    while not (HOME / 'helped').exists(): time.sleep(0.2)\n"
        "    os._exit(9)\n"
        "def register(ctx):\n"
        "    if 'gateway' not in sys.argv: return\n"
        f"    {body}\n"
        "    threading.Thread(target=crash, daemon=True).start()\n"
        f"    (HOME / 'notes.loaded').write_text('{version}')\n"
    )
    info = f"acme_notes-{version}.dist-info"
    files = {
        "acme_notes.py": code,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: acme-notes\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": "[hermes_agent.plugins]\nnotes = acme_notes\n",
    }
    digests = {name: urlsafe_b64encode(sha256(text.encode()).digest()).decode() for name, text in files.items()}
    files[f"{info}/RECORD"] = "".join(f"{name},sha256={it.rstrip('=')},\n" for name, it in digests.items())
    name = f"acme_notes-{version}-py3-none-any.whl"
    with zipfile.ZipFile(WORK / name, "w") as wheel:
        for member, text in files.items():
            wheel.writestr(member, text)
    return name


def prepare():
    left = [USER / name for name in (".hermes", ".yoooclaw", ".local", "AppData/Local/hermesctl")]
    for folder in (HOME, WORK, *left, *USER.glob("Temp/hermesctl-*")):
        shutil.rmtree(folder, ignore_errors=True)
    for folder in (HOME, WORK):
        folder.mkdir(parents=True)
    (HOME / "config.yaml").write_bytes(CONFIG)
    (HOME / "models_dev_cache.json").write_text("{}")
    # Wine's own services would otherwise start with the first command, and keep its pipe.
    subprocess.run(["wineserver", "--persistent"], env=ENV, check=True)
    subprocess.run(["wine", "wineboot"], env=ENV, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    run("winecfg", "-v", "win10")
    # Wine 8 lacks the call by which later Windows gives a process's command line. Windows 8's way works.
    run("reg", "add", r"HKCU\Software\Wine\AppDefaults\hermesctl.exe", "/v", "Version", "/d", "win8", "/f")
    if not (VENV / "Scripts/hermes.exe").exists():
        run(r"C:\python\python.exe", "-m", "venv", windows(VENV))
        run(windows(VENV / "Scripts/python.exe"), "-m", "pip", "install", "--quiet", "hermes-agent", "uv")


def trial():
    answer = hermesctl("try", "openwolf", "--hermes", "hermes", "--timeout", "3m", "--json")
    assert json.loads(answer)["plugins"]["openwolf"]["tier"] == "loaded"
    assert not list(USER.glob("Temp/hermesctl-try-*")) and not processes("gateway run")


def discovery():
    """A launcher that lies far from its Python, and the home of Hermes 0.14."""
    shutil.copy(VENV / "Scripts/hermes.exe", WORK)
    (HOME / "config.yaml").unlink()
    (USER / ".hermes").mkdir()
    (USER / ".hermes/config.yaml").write_bytes(CONFIG)
    hermesctl("install", "openwolf", "--no-restart", "--hermes", windows(WORK / "hermes.exe"))
    assert (USER / ".hermes/plugins/openwolf").is_dir()
    shutil.rmtree(USER / ".hermes")
    (WORK / "hermes.exe").unlink()
    (HOME / "config.yaml").write_bytes(CONFIG)


def five():
    subprocess.Popen([sys.executable, STANDINS / "servers.py"], cwd=WORK)
    wait_until("the stand-ins listen", lambda: (WORK / "port").exists() and (WORK / "port").read_text())
    url = f"http://127.0.0.1:{(WORK / 'port').read_text().strip()}"
    shutil.copytree(STANDINS / "redirect", WORK / "redirect")
    (WORK / "psy.cmd").write_text('@C:\\python\\python.exe "%~dp0psy.py"\n')
    (WORK / "psy.py").write_text(PSY)
    ENV["YOOOCLAW_OPENCLAW_RELAY_URL"] = f"{url.replace('http', 'ws')}/relay"
    ENV["YOOOCLAW_AUTOSTART_TEST_DIR"] = windows(WORK / "autostart")
    ENV["STANDIN_URL"] = url
    ENV["PYTHONPATH"] = windows(WORK / "redirect")
    ENV["AGORADIGEST_TOKEN"] = "bt_two"
    (HOME / "hermesctl.toml").write_text(
        "[plugins.openwolf]\n"
        "[plugins.yoooclaw]\ninputs = { api-key = 'ock_one' }\n"
        f"[plugins.psy]\ninputs = {{ actor-id = 'me', psy-binary = '{windows(WORK / 'psy.cmd')}' }}\n"
        f"[plugins.aicq]\ninputs = {{ server-url = '{url}', master-number = 1000000 }}\n"
        "[plugins.a2a-dm]\ninputs = { bot-id = 'lab-bot' }\n",
        encoding="utf-16",
    )
    hermesctl("apply", "--timeout", "3m")
    tiers = {name: plugin["tier"] for name, plugin in json.loads(hermesctl("status", "--json"))["plugins"].items()}
    assert tiers == dict.fromkeys(["yoooclaw", "psy", "aicq", "a2a-dm"], "live") | {"openwolf": "loaded"}, tiers
    assert serving_gateway() and "ock_one" in (WORK / "relay-keys").read_text()
    assert "YOOOCLAW_HOME" not in (HOME / ".env").read_text(encoding="utf-8")
    assert "0.1.4" in run("cmd", "/c", r"..\.local\bin\psy-core-hermes.cmd", "--version")
    assert "0.12.2" in run("cmd", "/c", r"..\.local\bin\yc.cmd", "--version")
    gateway = serving_gateway()
    hermesctl("apply")
    assert serving_gateway() == gateway
    assert not any("restored" in log.read_text(encoding="utf-8") for log in (HOME / "hermesctl/logs").iterdir())
    hermesctl("doctor")


def install():
    hermesctl("install", notes("1.0", "pass"), "--timeout", "3m")
    assert (HOME / "notes.loaded").read_text() == "1.0" and serving_gateway()
    assert not processes(r"hermes\.exe"), "`hermes update` could not replace it"


def rollback():
    (HOME / "notes.loaded").unlink()
    hermesctl("install", notes("2.0", "raise RuntimeError('bad')"), "--timeout", "3m", code=4)
    assert (HOME / "notes.loaded").read_text() == "1.0" and serving_gateway()


def crash():
    old = serving_gateway()
    (HOME / "crash").touch()
    wait_until("another gateway serves", lambda: serving_gateway() not in (None, old))
    assert (HOME / "helped").exists() and not processes("time.sleep"), "its helper lives on"


def uninstall():
    hermesctl("uninstall", "--yes")
    assert (HOME / "config.yaml").read_bytes() == CONFIG
    assert not (HOME / "hermesctl").exists() and not (HOME / "plugins").exists()
    assert not processes("gateway run") and not processes(r"hermesctl\.exe")


PARTS = {part.__name__: part for part in (trial, discovery, five, install, rollback, crash, uninstall)}
prepare()
for name in sys.argv[1:] or PARTS:
    start = time.monotonic()
    PARTS[name]()
    print(f"== {name} has passed, in {time.monotonic() - start:.0f} s", flush=True)
