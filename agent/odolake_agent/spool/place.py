"""Where a device's spool lies, and the lock that gives it to one agent at a time."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from odolake_wire.agent_config import AgentConfig
from odolake_wire.errors import OdolakeError

SERVICE_FOLDER, SERVICE_STATE = Path("/etc/odolake"), Path("/var/lib/odolake")


def spool_path(config: AgentConfig, config_folder: Path) -> Path:
    """Named for the device, so that a gateway given another identity sends none of the old data."""
    state_folder = os.environ.get("STATE_DIRECTORY", "").partition(":")[0]
    if not state_folder and config_folder.resolve() == SERVICE_FOLDER:  # as from a shell
        state_folder = str(SERVICE_STATE)
    return config_folder / (config.spool.folder or state_folder) / f"spool.{config.address}.db"


def runtime_folder() -> Path | None:
    """Where systemd keeps files in memory from one run of the service to the next."""
    folder = os.environ.get("RUNTIME_DIRECTORY", "").partition(":")[0]
    return Path(folder) if folder else None


@contextmanager
def locked(path: Path) -> Iterator[None]:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Opened for reading, which still works once a worn card has turned read-only.
    descriptor = os.open(path.with_suffix(".lock"), os.O_RDONLY | os.O_CREAT, 0o600)
    try:
        for _ in range(20):  # `in_use` holds the lock for an instant
            if _try_lock(descriptor):
                break
            time.sleep(0.02)
        else:
            raise OdolakeError(f"another odolake-agent is using {path}; stop it first")
        yield
    finally:
        os.close(descriptor)


def in_use(path: Path) -> bool:
    try:
        with path.with_suffix(".lock").open("rb") as file:
            return not _try_lock(file.fileno())
    except FileNotFoundError:
        return False


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
