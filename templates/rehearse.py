"""The steps of a rehearsal that need SQLite, or Hermes's own code. `HERMES_HOME` is the copy.

Its argument is JSON, whose `step` names one of the functions below. The result goes to the file that `answer` names.
"""

import contextlib
import importlib
import json
import os
import sqlite3
import sys
import time
from pathlib import Path
from typing import Any

JOB = json.loads(sys.argv[1])
HOME = Path(os.environ["HERMES_HOME"])
DATABASE = HOME / "state.db"
# How much each chat held before the new Hermes ran. It is a database too, so that memory does not grow with the chats.
CENSUS = HOME.with_name("census.db")
SIZES = """
    SELECT id, source, started_at, ended_at,
        (SELECT count(*) FROM messages WHERE session_id = sessions.id) AS messages,
        (SELECT total(length(content)) FROM messages WHERE session_id = sessions.id) AS characters
    FROM sessions
"""
MOST_LISTED = 10


def back_up() -> None:
    """SQLite's own copy is whole even while the gateway writes."""
    with (
        contextlib.closing(sqlite3.connect(f"{Path(JOB['from']).as_uri()}?mode=ro", uri=True, timeout=60)) as original,
        contextlib.closing(sqlite3.connect(JOB["to"])) as copy,
    ):
        original.backup(copy)


def with_census() -> sqlite3.Connection:
    database = sqlite3.connect(DATABASE, isolation_level=None)
    database.execute("ATTACH ? AS census", [str(CENSUS)])
    return database


def count_chats() -> None:
    database = with_census()
    if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'sessions'").fetchone():
        CENSUS.unlink(missing_ok=True)
        return
    database.execute(f"CREATE TABLE census.chats AS {SIZES}")
    # Hermes deletes old chats once a day. The copy must show what the next time does.
    with contextlib.suppress(sqlite3.OperationalError):
        database.execute("DELETE FROM state_meta WHERE key = 'last_auto_prune'")
    database.close()


def lost_chats() -> dict[str, Any]:
    """The chats that are gone or shorter, apart from those that ended more than `retention_days` ago."""
    if not CENSUS.exists():
        return {"count": 0, "examples": []}
    database = with_census()
    database.execute(f"CREATE TABLE census.remaining AS {SIZES}")
    database.execute("CREATE INDEX census.by_id ON remaining (id)")
    days = JOB["retention_days"]
    lost = """
        FROM census.chats LEFT JOIN census.remaining USING (id)
        WHERE (remaining.id IS NULL OR remaining.messages < chats.messages OR remaining.characters < chats.characters)
            AND NOT (chats.ended_at IS NOT NULL AND chats.started_at < :expiry)
    """
    values = {"expiry": 0 if days is None else time.time() - days * 86400, "most": MOST_LISTED}
    [count] = database.execute(f"SELECT count(*) {lost}", values).fetchone()
    columns = "id, chats.source, date(chats.started_at, 'unixepoch')"
    rows = database.execute(f"SELECT {columns} {lost} ORDER BY chats.started_at DESC LIMIT :most", values)
    return {"count": count, "examples": [f"{name} ({source}, {day})" for name, source, day in rows]}


def hermes_module(name: str) -> Any:
    sys.path[:] = [*JOB["search_path"], *(entry for entry in sys.path if entry not in JOB["search_path"])]
    return importlib.import_module(name)


def migrate() -> None:
    """What `hermes update` does to the settings."""
    config = hermes_module("hermes_cli.config")
    current, latest = config.check_config_version()
    if current < latest:
        config.migrate_config(interactive=False, quiet=True)


def retention_days() -> float | None:
    """After how many days Hermes deletes a chat that has ended, if it does."""
    settings = hermes_module("hermes_cli.config").load_config().get("sessions") or {}
    days = float(settings.get("retention_days", 90))
    return days if settings.get("auto_prune") and days >= 0 else None


def job_ids() -> list[str]:
    return [job["id"] for job in hermes_module("cron.jobs").list_jobs(include_disabled=True)]


STEPS = {step.__name__: step for step in (back_up, count_chats, lost_chats, migrate, retention_days, job_ids)}
Path(JOB["answer"]).write_text(json.dumps(STEPS[JOB["step"]]()), encoding="utf-8")
# Threads that Hermes started must not keep us waiting.
os._exit(0)
