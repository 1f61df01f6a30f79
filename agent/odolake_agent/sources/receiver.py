"""Finds and opens a GNSS receiver. gpsd is asked for NMEA too, so that one reader serves both."""

import select
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import serial
from serial.tools.list_ports import comports

from odolake_dbc.nmea import NmeaReader
from odolake_wire.agent_config import Gnss
from odolake_wire.errors import OdolakeError

GPSD_URL = "gpsd://127.0.0.1:2947"
BAUDS = (9600, 4800, 38400, 115200, 57600, 19200, 230400, 460800)
LISTEN_S = 2.2  # two epochs of the slowest common receiver
_GPSD_LISTEN_S = 8.0  # it may have to open and identify its device first
_WATCH = b'?WATCH={"enable":true,"nmea":true}\n'


class Receiver:
    """A serial receiver is only listened to: not a byte is written, whatever the port may be."""

    def __init__(self, port: str, baud: int) -> None:
        self.gpsd = port.startswith("gpsd://")
        # The lock is taken before any setting is changed, so a port in use is left as it is.
        url = port.replace("gpsd://", "socket://")
        self.link = serial.serial_for_url(url, baud, timeout=0, exclusive=True)
        self._heard = b""
        if self.gpsd:
            self.link.write(_WATCH)

    def close(self) -> None:
        self.link.close()

    def read(self) -> bytes:
        if self._heard:
            heard, self._heard = self._heard, b""
            return heard
        if not select.select([self.link], [], [], 0.2)[0]:
            return b""
        time.sleep(0.01)  # a slow line would otherwise wake us for every byte
        return bytes(self.link.read(4096))

    def speaks_nmea(self, stop: threading.Event) -> bool | None:
        """None if it sends nothing at all. What it sent is left for `read`."""
        reader, heard = NmeaReader(), b""
        deadline_s = time.monotonic() + (_GPSD_LISTEN_S if self.gpsd else LISTEN_S)
        while time.monotonic() < deadline_s and not stop.is_set():
            data = self.read()
            heard = (heard + data)[-8192:]
            reader.feed(data)
            if reader.sentences:
                self._heard = heard
                return True
        return False if heard else None


def find_receiver(settings: Gnss, obd_port: str | None, stop: threading.Event) -> Receiver | None:
    """None if stopped meanwhile."""
    problems = []
    for port in _candidates(settings.port, obd_port):
        if stop.is_set():
            break
        try:
            if receiver := _open(port, settings, stop):
                return receiver
            problems.append(f"{port} sends no NMEA")
        except (OSError, ValueError) as error:
            problems.append(f"{port}: {error}")
    if stop.is_set():
        return None
    raise OdolakeError(f"no GNSS receiver ({'; '.join(problems)}); check it, or set `gnss.port`")


def _open(port: str, settings: Gnss, stop: threading.Event) -> Receiver | None:
    bauds = (settings.baud,) if settings.baud else BAUDS[:1] if "://" in port else BAUDS
    for baud in bauds:
        receiver = Receiver(port, baud)
        if settings.port != "auto" and len(bauds) == 1:
            return receiver
        try:
            speaks = receiver.speaks_nmea(stop)
        except OSError:
            with closing(receiver):
                raise
        if speaks:
            return receiver
        receiver.close()
        # A receiver gives noise at a wrong baud. Silence may be an OBD adapter, wanted elsewhere.
        if stop.is_set() or (speaks is None and settings.port == "auto"):
            break
    return None


def _candidates(port: str, obd_port: str | None) -> Iterator[str]:
    if port in ("auto", "gpsd"):
        yield GPSD_URL
    else:
        yield port
    if port == "auto":
        taken = Path(obd_port).resolve() if obd_port else None
        yield from (each for each in serial_ports() if Path(each).resolve() != taken)


def serial_ports() -> list[str]:
    """USB ports, those that call themselves receivers first, and the header's port on a Pi."""
    ranked = []
    for port in comports():
        about = f"{port.description} {port.manufacturer}".lower()
        if port.vid is not None and not any(word in about for word in ("obd", "elm", "can")):
            named = any(word in about for word in ("gps", "gnss", "u-blox"))
            ranked.append((not named, port.device))
    header = ["/dev/serial0"] if Path("/dev/serial0").exists() else []
    return [device for _, device in sorted(ranked)] + header
