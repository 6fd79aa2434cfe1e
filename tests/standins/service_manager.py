"""Stands in for `launchctl` and `schtasks`, whichever the first argument says. It really runs the jobs.

It reads plists and task XML with Python's parsers, and keeps its jobs and a list of its calls under
~/service-manager. While a file `pause-after-<verb>` is there, it hangs after that verb. While `no-desktop`
is there, launchd has only the domain of a login over SSH.
"""

import contextlib
import json
import os
import plistlib
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

FOLDER = Path.home() / "service-manager"
TASK = "{http://schemas.microsoft.com/windows/2004/02/mit/task}"


class Job(dict):
    def __init__(self, name):
        self.path = FOLDER / f"{name}.json"
        super().__init__(json.loads(self.path.read_text()) if self.path.exists() else {})

    def save(self, **fields):
        self.update(fields)
        self.path.with_suffix(".new").write_text(json.dumps(self))
        self.path.with_suffix(".new").replace(self.path)

    def is_running(self):
        listed = subprocess.run(["ps", "-o", "stat=", "-p", str(self.get("pid", 0))], capture_output=True)
        return listed.returncode == 0 and not listed.stdout.strip().startswith(b"Z")

    def start(self):
        if not self.is_running():
            quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
            job = subprocess.Popen(self["words"], env=os.environ | self["env"], start_new_session=True, **quiet)
            self.save(pid=job.pid)

    def end(self, number):
        if self.is_running():
            with contextlib.suppress(ProcessLookupError):
                os.kill(self["pid"], number)
        while self.is_running():
            time.sleep(0.05)


def without_osascript(words):
    """Later versions of Hermes have macOS's osascript run a shell command. Here the shell runs it directly."""
    if words[0] != "/usr/bin/osascript":
        return words
    line, _ = json.JSONDecoder().raw_decode(words[-1].partition("$.system(")[2])
    return ["/bin/sh", "-c", line]


def launchctl(verb, *words):
    own_domain = "user" if (FOLDER / "no-desktop").exists() else "gui"
    if not any(word.startswith(f"{own_domain}/") for word in words):
        sys.exit("Could not find domain")
    if verb == "bootstrap":
        plist = plistlib.loads(Path(words[1]).read_bytes())
        job = Job(plist["Label"])
        if job.get("words") or job.get("disabled"):
            sys.exit("Bootstrap failed: 5: Input/output error")
        job.save(words=without_osascript(plist["ProgramArguments"]), env=plist["EnvironmentVariables"])
        return job.start()
    if verb == "print-disabled":
        jobs = [path.stem for path in FOLDER.glob("*.json") if Job(path.stem).get("disabled")]
        return print(*(f'\t\t"{name}" => disabled' for name in jobs), sep="\n")
    _, _, *label = words[-1].split("/")
    job = Job(*label or ["domain"])
    if verb in ("enable", "disable"):
        return job.save(disabled=verb == "disable")
    if label and not job.get("words"):
        sys.exit("Could not find service")
    if verb == "print":
        return print(f"\tpid = {job['pid']}" if job.is_running() else "\tstate = not running")
    if verb in ("bootout", "kill") or "-k" in words:
        job.end(signal.SIGKILL if verb == "kill" else signal.SIGTERM)
    return job.save(words=None) if verb == "bootout" else job.start()


def schtasks(verb, _, name, *words):
    job = Job(name)
    if verb == "/Create":
        action = ElementTree.parse(words[1]).find(f"{TASK}Actions/{TASK}Exec")
        line = f"{action.findtext(f'{TASK}Command')} {action.findtext(f'{TASK}Arguments')}"
        quoted = re.findall(r'"((?:\\"|[^"])*)"', line)
        return job.save(words=[word.replace('\\"', '"') for word in quoted], env={}, disabled=False)
    if not job.get("words") or (verb == "/Run" and job["disabled"]):
        sys.exit("ERROR: The system cannot find the file specified.")
    actions = {
        "/Query": lambda: print(f"<Settings><Enabled>{json.dumps(not job['disabled'])}</Enabled></Settings>"),
        "/Change": lambda: job.save(disabled="/DISABLE" in words),
        "/Delete": job.path.unlink,
        "/End": lambda: job.end(signal.SIGKILL),
        "/Run": job.start,
    }
    return actions[verb]()


FOLDER.mkdir(exist_ok=True)
with open(FOLDER / "calls", "a") as calls:
    print(*sys.argv[2:], file=calls)
{"launchctl": launchctl, "schtasks": schtasks}[sys.argv[1]](*sys.argv[2:])
while (FOLDER / f"pause-after-{sys.argv[2].strip('/')}").exists():
    (FOLDER / "paused").touch()
    time.sleep(0.05)
