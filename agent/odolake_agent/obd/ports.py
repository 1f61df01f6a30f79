"""Opening a link: finding the adapter's port and baud rate, or the CAN interface."""

import logging
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path

import serial

from odolake_agent.obd.clock import Clock
from odolake_agent.obd.elm_console import Console
from odolake_agent.obd.elm_link import ElmLink
from odolake_agent.obd.exchange import Link, LinkError
from odolake_wire.obd_config import Obd

AUTO = "auto"
BAUDS = (38_400, 115_200, 9_600, 230_400, 500_000, 57_600, 19_200, 2_000_000)  # common ones first
_READ_S = 0.05
_WRITE_S = 5.0
_IDENTIFY_S = 0.4
_LARGEST_READ = 4096

log = logging.getLogger(__name__)


class SerialPort:
    def __init__(self, url: str, baud: int) -> None:
        # Changing a timeout reconfigures the port, so it has one short one for good.
        self.serial = serial.serial_for_url(
            url, baud, timeout=_READ_S, write_timeout=_WRITE_S, exclusive=True
        )

    def write(self, data: bytes) -> None:
        self.serial.write(data)

    def read(self, timeout_s: float) -> bytes:
        data: bytes = self.serial.read(1) if timeout_s > 0 else b""
        while len(data) < _LARGEST_READ and (waiting := self.serial.in_waiting):
            data += self.serial.read(waiting)
        return data

    def close(self) -> None:
        self.serial.close()


def serial_ports() -> list[str]:
    # python-OBD lists these by opening each, which puts a GNSS receiver in use back to 9600 baud.
    found = (path for name in ("rfcomm*", "ttyUSB*") for path in Path("/dev").glob(name))
    return sorted(map(str, found))


def is_can(settings: Obd) -> bool:
    return settings.interface is not None or not (settings.port == AUTO or "/" in settings.port)


def open_link(
    settings: Obd,
    clock: Clock,
    last_protocol: int | None = None,
    candidates: Callable[[], Iterable[str]] = serial_ports,
) -> Link:
    """Puts nothing on the vehicle's bus. `candidates` are the ports that `auto` tries."""
    protocol, sure = settings.protocol or last_protocol, settings.protocol is not None
    if is_can(settings):
        return _open_can(settings, clock, protocol, sure)
    problems = []
    for url in candidates() if settings.port == AUTO else [settings.port]:
        try:
            console, adapter = _open_adapter(url, settings.baud, clock)
        except (OSError, ValueError, LinkError) as error:
            problems.append(f"{url}: {getattr(error, 'strerror', None) or error}")
        else:
            log.info("OBD-II: %s on %s", adapter, url)
            return ElmLink(console, adapter, protocol, sure)
    raise LinkError(
        f"no OBD-II adapter found ({'; '.join(problems) or 'there is no USB or Bluetooth port'})."
        " Check that it is plugged into the vehicle, that no other program has it open, and that"
        " this user is in the group dialout. A Wi-Fi adapter is socket://HOST:PORT."
    )


def _open_adapter(url: str, baud: int | None, clock: Clock) -> tuple[Console, str]:
    bauds = (baud,) if baud else BAUDS
    port = SerialPort(url, bauds[0])
    with ExitStack() as unless_found:
        unless_found.callback(port.close)
        console = Console(port, clock)
        for each in bauds:
            port.serial.baudrate = each
            # Twice, because what was sent at the last rate is still in the adapter's buffer.
            if adapter := console.identify(tries=2, timeout_s=_IDENTIFY_S):
                unless_found.pop_all()
                return console, adapter
    raise LinkError("nothing answers as an ELM327")


def _open_can(settings: Obd, clock: Clock, protocol: int | None, sure: bool) -> Link:
    import can

    from odolake_agent.obd.can_link import CanLink

    try:
        bus = can.Bus(settings.port, settings.interface or "socketcan", ignore_config=True)
    except (OSError, can.CanError) as error:
        raise LinkError(
            f"cannot open the CAN interface {settings.port} ({error}); bring it up with"
            f" `ip link set {settings.port} up type can bitrate 500000`, or give an adapter's"
            " whole path, such as /dev/ttyUSB0"
        ) from error
    return CanLink(bus, clock, protocol, sure)
