"""Carries a plan out on this computer. Doing so again is harmless, and is how to upgrade."""

import grp
import os
import pwd
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from odolake_agent.install.plan import SERVICE, Choices, Plan, check_visible, plan_install
from odolake_agent.spool.place import SERVICE_FOLDER, in_use, spool_path
from odolake_wire.errors import OdolakeError

USER = "odolake"


def install(folder: Path, program: Path, choices: Choices) -> Iterator[str]:
    """Yields a line for each thing done."""
    _check_computer(program)
    plan = plan_install(folder, program, choices)
    trial = spool_path(plan.config, folder).resolve()
    _check_plan(plan, choices, trial)

    for path, text in plan.public.items():
        if text is None:
            path.unlink(missing_ok=True)
        else:
            _write(path, text.encode(), 0o644, 0o755)
    _run("systemd-sysusers", "odolake.conf")
    group = grp.getgrnam(USER).gr_gid
    for path, content in plan.private.items():
        _write(path, content, 0o640, 0o750, group)
    os.chown(SERVICE_FOLDER, 0, group)
    SERVICE_FOLDER.chmod(0o750)
    yield f"{plan.config.address} is installed in {SERVICE_FOLDER}"

    _run("systemctl", "daemon-reload")
    _run("systemctl", "enable", SERVICE, *plan.helpers)
    _run("systemctl", "stop", SERVICE)
    try:
        yield from _prepare_spool(plan.spool_folder, trial)
        if plan.helpers:
            _run("systemctl", "restart", "systemd-sysctl")
        for unit, can_start in plan.helpers.items():
            # Restarting this one would delete the bus under the programs that are using it.
            if can_start:
                _start("start" if unit.startswith("odolake-vcan@") else "restart", unit)
        yield from plan.notes
    finally:  # a bus that will not come up is no reason to leave the other sources unread
        os.sync()  # an installer's next move is to pull the plug
        _start("start", SERVICE)
    yield f"{SERVICE} is running, and starts at every boot"


def _check_computer(program: Path) -> None:
    if os.geteuid():
        raise OdolakeError(f"installing a service takes root; run it as `sudo {program} install …`")
    remedy = "install odolake in /opt/odolake, made by `sudo /usr/bin/python3 -m venv /opt/odolake`"
    for path in (program, Path(sys.executable), Path(__file__).parent.parent):
        check_visible(path, "part of this program", remedy)
    if not Path("/run/systemd/system").is_dir():
        raise OdolakeError(
            "systemd is not running here; have this computer's own init start `odolake-agent run`"
        )


def _check_plan(plan: Plan, choices: Choices, trial: Path) -> None:
    if choices.bluetooth and not shutil.which("rfcomm"):
        raise OdolakeError("--bluetooth needs BlueZ's rfcomm; run `apt install bluez`")
    polkit = Path("/usr/share/dbus-1/system-services/org.freedesktop.PolicyKit1.service")
    if plan.config.parked.shutdown_command and not polkit.exists():
        raise OdolakeError("`parked.shutdown_command` needs polkit; run `apt install polkitd`")
    if trial.parent != plan.spool_folder.resolve() and in_use(trial):
        raise OdolakeError(f"an odolake-agent is running on {trial}; stop it first")
    # The service comes to own this folder, so it must hold nothing of anyone else's.
    folder = plan.spool_folder
    if folder.exists() and not _is_the_services(folder):
        names = {path.name for path in folder.iterdir()} - {"lost+found"}
        if folder == SERVICE_FOLDER or not all(name.startswith("spool.") for name in names):
            raise OdolakeError(f"{folder} holds other files; give `spool.folder` one of its own")


def _is_the_services(folder: Path) -> bool:
    with suppress(KeyError):
        return folder.stat().st_uid == pwd.getpwnam(USER).pw_uid
    return False


def _prepare_spool(folder: Path, trial: Path) -> Iterator[str]:
    """What a trial run in the device's folder left unsent becomes the service's to send."""
    _make_folder(folder.parent, 0o755)
    folder.mkdir(0o700, exist_ok=True)
    if trial.exists() and trial.parent != folder.resolve():
        if (folder / trial.name).exists():
            yield f"{trial} is left where it is, since the service has a spool already"
        else:
            for path in trial.parent.glob(f"{trial.stem}.*"):
                shutil.move(path, folder / path.name)
            yield f"the spool of an earlier run has moved to {folder}"
    account = pwd.getpwnam(USER)
    for path in (folder, *folder.glob("spool.*")):
        # The service can write here, so a link of its making must not lead root elsewhere.
        os.chown(path, account.pw_uid, account.pw_gid, follow_symlinks=path == folder)


def _make_folder(folder: Path, mode: int, group: int = 0) -> None:
    if not folder.exists():
        _make_folder(folder.parent, mode, group)
        folder.mkdir()
        os.chown(folder, 0, group)
        folder.chmod(mode)


def _write(path: Path, content: bytes, mode: int, folder_mode: int, group: int = 0) -> None:
    _make_folder(path.parent, folder_mode, group)
    draft = path.with_name(f".{path.name}.new")
    draft.touch(0o600)
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fchown(file.fileno(), 0, group)
        os.fchmod(file.fileno(), mode)
        os.fsync(file.fileno())
    draft.replace(path)


def _run(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise OdolakeError(f"`{' '.join(command)}` failed: {done.stderr.strip()}")
    return done.stdout


def _start(verb: str, unit: str) -> None:
    try:
        _run("systemctl", verb, unit)
    except OdolakeError as error:
        said = _run("journalctl", "--unit", unit, "--lines", "8", "--output", "cat")
        hint = "; if the adapter cannot listen only, add --acknowledge" * ("-can@" in unit)
        raise OdolakeError(f"{unit} did not start{hint}. Its log ends:\n{said.strip()}") from error
