"""What the spool says of the agent, read without disturbing it."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from odolake_agent.spool.place import in_use
from odolake_agent.spool.store import READY, Store
from odolake_agent.spool.tally import NOTE, noted
from odolake_wire.errors import OdolakeError


def read_status(path: Path) -> dict[str, Any]:
    if not path.exists():
        raise OdolakeError(
            f"there is no spool at {path}; the agent has not run yet,"
            " or runs with another STATE_DIRECTORY, which this command then needs too"
        )
    running = in_use(path)
    try:
        with closing(Store(path)) as store:
            notes = store.notes()
            total, size, ready, undated, held = store.db.execute(
                f"SELECT count(*), total(size), total({READY}), count(undated_boot), total(held)"
                " FROM batches"
            ).fetchone()
            refused = store.db.execute(
                "SELECT refusal, count(*) FROM batches WHERE refusal NOTNULL GROUP BY 1"
            ).fetchall()
    except sqlite3.Error as error:
        raise OdolakeError(
            f"cannot read {path} ({error}); run this as the agent's user."
            " The agent repairs a damaged spool when it starts"
        ) from error
    state = notes.get("state", {}) if running else {}
    return {
        "running": running,
        "link": state.get("link"),
        "parked": state.get("parked"),
        "profile": state.get("profile"),
        "profile_error": state.get("profile_error") or None,
        "month_bytes": notes.get("budget", {}).get("spent_bytes", 0),
        "sources": state.get("sources", {}),
        "clock": notes.get("clock", {}).get("witness") if running else None,
        "spool": {
            "path": str(path),
            "batches": total,
            "bytes": int(size),
            "ready": int(ready),
            "waiting_for_time": undated,
            "waiting_for_vin": int(held),
            "refused": dict(refused),
        },
        "counters": dict(sorted(noted(notes.get(NOTE)).totals.items())),
    }


def retry_refused(path: Path) -> int:
    read_status(path)
    try:
        with closing(Store(path)) as store:
            return store.retry_refused()
    except sqlite3.Error as error:
        raise OdolakeError(
            f"cannot change {path} ({error}); run this as the agent's user"
        ) from error


def describe(status: dict[str, Any]) -> str:
    spool = status["spool"]
    lines = [("agent", "running" if status["running"] else "not running")]
    if status["link"]:
        lines += [
            ("link", status["link"]),
            ("clock", f"set by {status['clock']}" if status["clock"] else "no trusted time yet"),
            ("vehicle", "parked" if status["parked"] else "awake"),
            ("profile", status["profile"] or "none"),
            *[("error", status["profile_error"])] * bool(status["profile_error"]),
            ("data", f"{status['month_bytes'] / 1e6:.1f} MB metered this month"),
            *status["sources"].items(),
        ]
    lines.append(
        ("spool", f"{spool['batches']:,} batches, {spool['bytes'] / 1e6:.1f} MB, {spool['path']}")
    )
    for key, what in (("waiting_for_time", "a trusted time"), ("waiting_for_vin", "the VIN")):
        if spool[key]:
            lines.append(("waiting", f"{spool[key]:,} batches, for {what}"))
    for reason, count in spool["refused"].items():
        lines.append(
            ("refused", f"{count:,} batches ({reason}); `odolake-agent retry` resends them")
        )
    lines += [(name, f"{count:,}") for name, count in status["counters"].items()]
    width = max(len(name) for name, _ in lines)
    return "\n".join(f"{name:{width}}  {text}" for name, text in lines)
