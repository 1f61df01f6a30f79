"""All that an install will do. Whatever can be refused is refused here, before any change."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from odolake_agent.install.buses import controller, parse_rates
from odolake_agent.interfaces import Interface, polled_channel, read_interface, socketcan_channels
from odolake_agent.spool.place import SERVICE_FOLDER, SERVICE_STATE
from odolake_wire.agent_config import AgentConfig
from odolake_wire.errors import OdolakeError
from odolake_wire.settings import load_settings

SERVICE = "odolake-agent.service"
UNITS = Path("/etc/systemd/system")
CONFIG_NAME = "agent.toml"
MAX_FILES, MAX_BYTES = 100, 10_000_000

_USUAL_PROGRAM = "/opt/odolake/bin/odolake-agent"
_HIDDEN = ("/home", "/root", "/run/user", "/tmp", "/var/tmp")  # by the unit's sandbox
_PLAIN_PATH = r"[\w@+./-]+"  # needs no quoting in a unit


@dataclass(frozen=True)
class Choices:
    bitrates: Sequence[str] = ()
    acknowledge: bool | None = None
    bluetooth: str | None = None


@dataclass
class Plan:
    config: AgentConfig
    spool_folder: Path
    private: dict[Path, bytes]  # for root and the service alone
    public: dict[Path, str | None] = field(default_factory=dict)  # None removes the file
    helpers: dict[str, bool] = field(default_factory=dict)  # units, and whether each can start now
    notes: list[str] = field(default_factory=list)


def shipped(name: str) -> str:
    """A file of systemd/, which a wheel carries inside this package."""
    package = Path(__file__).parent.parent
    folder = package / "units" if (package / "units").is_dir() else package.parents[1] / "systemd"
    return (folder / name).read_text()


def plan_install(
    folder: Path,
    program: Path,
    choices: Choices,
    look: Callable[[str], Interface | None] = read_interface,
    installed: Path = SERVICE_FOLDER,
) -> Plan:
    if not (folder / CONFIG_NAME).is_file():
        raise OdolakeError(
            f"{folder} has no {CONFIG_NAME}; give the folder that `odolake device add --out` wrote"
        )
    config = load_settings(folder / CONFIG_NAME, AgentConfig)
    files = _device_files(folder)
    _check_broker_files(config, folder, files)
    spool_folder = Path(os.path.normpath(SERVICE_FOLDER / (config.spool.folder or SERVICE_STATE)))
    plan = Plan(config, spool_folder, {SERVICE_FOLDER / name: files[name] for name in files})
    _plan_service(plan, program)
    _plan_buses(plan, choices, look, installed)
    if choices.bluetooth:
        if not re.fullmatch("([0-9A-F]{2}:){5}[0-9A-F]{2}", choices.bluetooth.upper()):
            raise OdolakeError("--bluetooth takes the adapter's address, as in 00:1D:A5:68:98:8B")
        plan.helpers[f"odolake-rfcomm@{choices.bluetooth.upper()}.service"] = True
        plan.notes.append(f"/dev/rfcomm0: {choices.bluetooth.upper()}")
    return plan


def check_visible(path: Path, what: str, remedy: str) -> None:
    if any(each.is_relative_to(place) for each in (path, path.resolve()) for place in _HIDDEN):
        raise OdolakeError(f"{what} is at {path}, which the service cannot see; {remedy}")


def _device_files(folder: Path) -> dict[Path, bytes]:
    files: dict[Path, bytes] = {}
    room = MAX_BYTES
    for path in folder.rglob("*"):
        if path.is_file() and not path.name.startswith("spool."):
            room -= path.stat().st_size
            if room < 0 or len(files) == MAX_FILES:
                raise OdolakeError(
                    f"{folder} holds over {MAX_FILES} files or {MAX_BYTES // 10**6} MB, and all"
                    " of it would be installed; keep the device's files in a folder of their own"
                )
            files[path.relative_to(folder)] = path.read_bytes()
    return files


def _check_broker_files(config: AgentConfig, folder: Path, files: dict[Path, bytes]) -> None:
    config.broker.client("", folder)
    remedy = f"put it in {folder}, and give its name alone"
    for key in ("ca_file", "cert_file", "key_file"):
        if (name := getattr(config.broker, key)) and Path(name) not in files:
            if not Path(name).is_absolute():
                raise OdolakeError(f"`broker.{key}` is not in the device's folder; {remedy}")
            check_visible(Path(name), f"`broker.{key}`", remedy)


def _plan_service(plan: Plan, program: Path) -> None:
    for path in (program, plan.spool_folder):
        if not re.fullmatch(_PLAIN_PATH, str(path)):
            raise OdolakeError(f"{path} has spaces or unusual characters; choose a plainer path")
    command = plan.config.parked.shutdown_command
    if command and Path(command[0]).name in ("sudo", "doas", "pkexec", "su"):
        raise OdolakeError(
            f"the service cannot gain privileges with {command[0]}, and needs none to power off;"
            ' write `shutdown_command = ["systemctl", "poweroff"]`'
        )
    for kind in ("can", "vcan", "rfcomm"):
        plan.public[UNITS / f"odolake-{kind}@.service"] = shipped(f"odolake-{kind}@.service")
    plan.public[UNITS / SERVICE] = shipped(SERVICE).replace(_USUAL_PROGRAM, str(program))
    plan.public[Path("/etc/sysusers.d/odolake.conf")] = shipped("odolake.sysusers")
    rule = shipped("odolake.rules") if command else None
    plan.public[Path("/etc/polkit-1/rules.d/60-odolake.rules")] = rule
    drop_in = None
    if plan.spool_folder != SERVICE_STATE:
        check_visible(plan.spool_folder, "`spool.folder`", "remove it, or name one under /mnt")
        drop_in = "[Unit]\nRequiresMountsFor={0}\n[Service]\nReadWritePaths={0}\n"
        drop_in = drop_in.format(plan.spool_folder)
    plan.public[UNITS / f"{SERVICE}.d/spool.conf"] = drop_in


def _plan_buses(
    plan: Plan, choices: Choices, look: Callable[[str], Interface | None], installed: Path
) -> None:
    channels = socketcan_channels(plan.config)
    rates = parse_rates(choices.bitrates, channels)
    for channel in channels:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,14}", channel):
            raise OdolakeError(
                f"{channel!r} cannot name a SocketCAN interface; write one such as can0,"
                " or give the adapter's `interface`"
            )
        now, instance = look(channel), channel.replace("-", r"\x2d")
        if now.virtual if now else channel.startswith("vcan"):
            plan.helpers[f"odolake-vcan@{instance}.service"] = True
            plan.notes.append(f"{channel}: a virtual bus")
            continue
        name = f"{channel}.can"
        earlier = (installed / name).read_text() if (installed / name).exists() else ""
        polled = channel == polled_channel(plan.config)
        chosen = controller(rates.get(channel), choices.acknowledge, polled, earlier, now)
        plan.private[SERVICE_FOLDER / name] = chosen.file().encode()
        plan.helpers[f"odolake-can@{instance}.service"] = now is not None
        plan.notes.append(f"{channel}: {chosen}{'' if now else '; it is not plugged in yet'}")
    if channels:
        plan.public[Path("/etc/sysctl.d/60-odolake.conf")] = shipped("odolake.sysctl")
