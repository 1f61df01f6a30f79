"""The demo's home, which it empties at each run, and so takes only if it made it."""

import contextlib
import fcntl
import shutil
from collections.abc import Iterator
from pathlib import Path

from odolake_collector.home import Home
from odolake_sim.demo.fleet import FLEET, TENANTS
from odolake_wire.errors import OdolakeError

MARKER = ".made-by-odolake-sim-demo"
_ELSEWHERE = "move it away, or give --folder another place"


@contextlib.contextmanager
def claimed(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    marker = folder / MARKER
    if not marker.is_file() and any(folder.iterdir()):
        raise OdolakeError(f"{folder} holds files that the demo did not make; {_ELSEWHERE}")
    with marker.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OdolakeError(f"another demo is running in {folder}; wait for it") from None
        if added := _added_by_hand(Home.open(folder)):
            raise OdolakeError(f"{folder} has {added[0]}, which is not the demo's; {_ELSEWHERE}")
        for entry in set(folder.iterdir()) - {marker}:
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            else:
                entry.unlink()
        yield


def _added_by_hand(home: Home) -> list[str]:
    """Someone who left ODOLAKE_HOME pointing here may have gone on to add real vehicles."""
    tenants = [tenant.name for tenant in home.vault.tenants()]
    ours = {(member.tenant, member.device) for member in FLEET}
    return [f"tenant {name}" for name in tenants if name not in TENANTS] + [
        f"device {device.name}"
        for name in tenants
        for device in home.vault.devices(name)
        if (name, device.name) not in ours
    ]
