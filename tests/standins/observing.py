"""Evaluates each argument with the observer's own code at hand, and prints the values as JSON."""

import asyncio  # noqa: F401
import contextlib
import json
import os
import socket
import subprocess  # noqa: F401
import sys
import threading
import time
import urllib.request  # noqa: F401

from observer import outcomes, schemas
from observer.clock import Clock
from observer.outcomes import Refusal
from observer.tally import Counted, Tally

QUERY = {"type": "object", "properties": {"query": {"type": "string", "description": "What to find"}}}
listener = socket.create_server(("127.0.0.1", 0))
SILENT_SERVER = f"http://127.0.0.1:{listener.getsockname()[1]}"


def ending(reason=None, **result):
    if outcomes.is_answer(result):
        return "answered"
    last = Refusal(reason)
    return "neither" if outcomes.says_nothing(result, last) else outcomes.of_result(result, last).kind


def called(function, is_tool=True, run=lambda result: None):
    tally = Tally(is_tool, is_awaited=False)
    run(Counted(function, tally)())
    report = tally.report()
    assert report["calls"] == 1
    return report["last_error_kind"] if report["errors"] else "fine"


def is_flawed(**schema):
    return schemas.flaw(schema) is not None


def receive_for_ever():
    pair = socket.socketpair()
    pair[0].recv(1)


def dial_for_ever():
    while True:
        with contextlib.suppress(OSError):
            socket.create_connection(("127.0.0.1", 9))
        time.sleep(3600)


def waits_outside(function):
    """Asks once the call has stayed at one place for a few looks."""
    tally = Tally(is_tool=False, is_awaited=True)
    threading.Thread(target=Counted(function, tally), daemon=True).start()
    looks = []
    while len(looks) < 5 or looks[-1] != looks[-5]:
        time.sleep(0.02)
        Clock.seconds += 10
        looks += [(it["place"], it["waits_outside"]) for it in tally.report()["timing"]["running"]]
    return looks[-1][1]


print(json.dumps([eval(expression) for expression in sys.argv[1:]]), flush=True)
os._exit(0)
