"""The gateway's own clock and disk."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

from odolake_agent.doctor.finding import Finding, Result
from odolake_agent.status import read_status
from odolake_wire.errors import OdolakeError

_FULL_MB = 10
_NO_SPOOL: dict[str, Any] = {"batches": 0, "bytes": 0}
_WITNESSES = {"ntp": "NTP", "gnss": "GNSS"}


def check_clock(witness: str | None) -> Finding:
    if witness:
        return Finding("clock", Result.OK, f"set by {_WITNESSES.get(witness, f'the {witness}')}")
    remedy = "mend the link to the collector, get a GNSS fix, or run `timedatectl set-ntp true`"
    return Finding("clock", Result.FAIL, "no trusted time, so batches wait in the spool", remedy)


def check_disk(path: Path, max_mb: float) -> Finding:
    """Of the spool at `path`, which need not exist yet."""
    folder = next(each for each in path.absolute().parents if each.exists())
    free_mb = shutil.disk_usage(folder).free / 1e6
    room = f"{free_mb:,.0f} MB free in {folder}"
    if free_mb < _FULL_MB:
        remedy = "free some space, as with `journalctl --vacuum-size=20M` and `apt clean`"
        return Finding("disk", Result.FAIL, room, remedy)
    try:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(b"\0")
        spool = read_status(path)["spool"] if path.exists() else _NO_SPOOL
    except OSError as error:
        remedy = "run this with sudo; if the card has turned read-only, replace it"
        return Finding("disk", Result.FAIL, f"cannot write in {folder}: {error.strerror}", remedy)
    except OdolakeError as error:
        found = f"cannot read {path}: {error.__cause__}"
        return Finding("disk", Result.FAIL, found, "restart the agent, which repairs its spool")
    room += f"; {spool['batches']:,} batches in the spool"
    if refused := spool.get("refused"):
        found = f"{room}, of which the collector refused some: {', '.join(refused)}"
        return Finding("disk", Result.WARN, found, "mend that, then run `odolake-agent retry`")
    if free_mb + spool["bytes"] / 1e6 < max_mb:
        remedy = f"free some space, or lower `spool.max_mb` from {max_mb:g}, lest it fill the disk"
        return Finding("disk", Result.WARN, room, remedy)
    return Finding("disk", Result.OK, room)
