"""A simulated GNSS receiver, which speaks NMEA 0183 on a pty."""

import os
import termios
import threading
import time
import tty
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import reduce
from operator import xor

import numpy as np

from odolake_dbc.nmea import KMH_PER_KNOT
from odolake_sim.obd.serve import in_background
from odolake_sim.vehicle import simulate
from odolake_sim.vehicle.gnss import fixes
from odolake_wire.names import ALTITUDE, HDOP, HEADING, LATITUDE, LONGITUDE, SATELLITES, SPEED

Values = Mapping[str, float] | None  # by the names of odolake_wire.names; None is a void fix


def sentence(body: str) -> bytes:
    return f"${body}*{reduce(xor, body.encode()):02X}\r\n".encode()


def epoch(utc_us: int, values: Values, talker: str = "GN") -> bytes:
    """RMC, VTG and GGA, in the order of a u-blox receiver."""
    moment = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=utc_us)
    clock, day = f"{moment:%H%M%S.%f}"[:9], f"{moment:%d%m%y}"
    if values is None:
        bodies = [f"RMC,{clock},V,,,,,,,{day},,,N", "VTG,,,,,,,,,N", f"GGA,{clock},,,,,0,00,,,,,,,"]
    else:
        place = f"{_angle(values[LATITUDE], 2, 'NS')},{_angle(values[LONGITUDE], 3, 'EW')}"
        knots, heading = values[SPEED] / KMH_PER_KNOT, values[HEADING]
        bodies = [
            f"RMC,{clock},A,{place},{knots:.3f},{heading:.2f},{day},,,A",
            f"VTG,{heading:.2f},T,,M,{knots:.3f},N,{values[SPEED]:.3f},K,A",
            f"GGA,{clock},{place},1,{values[SATELLITES]:02.0f},{values[HDOP]:.2f},"
            f"{values[ALTITUDE]:.1f},M,40.0,M,,",
        ]
    return b"".join(sentence(talker + body) for body in bodies)


def drive(seed: int) -> Iterator[Values]:
    """A simulated vehicle's trips, one after the other, and then parked for ever."""
    found = fixes(simulate(seed, start_us=1_780_000_000_000_000))
    values: Values = None
    for row in np.arange(len(found.valid)):
        own = {name: float(column[row]) for name, column in found.values.items()}
        yield (values := own if found.valid[row] else None)
    while True:
        yield values


def timed(track: Iterable[Values], offset_us: int = 0) -> Iterator[bytes]:
    """Each fix, dated by this computer's clock when it is asked for."""
    return (epoch(time.time_ns() // 1000 + offset_us, values) for values in track)


@contextmanager
def serve_receiver(epochs: Iterable[bytes], baud: int = 9600, rate_hz: float = 1) -> Iterator[str]:
    """Gives the path of the serial device. A reader set to another baud gets noise."""
    ours, theirs = os.openpty()
    speed = getattr(termios, f"B{baud}")

    def transmit(stop: threading.Event) -> None:
        for data in epochs:
            understood = termios.tcgetattr(theirs)[4] == speed
            with suppress(BlockingIOError):  # a serial line does not wait for its reader
                os.write(ours, data if understood else bytes(byte | 0x80 for byte in data))
            if stop.wait(1 / rate_hz):
                return

    try:
        tty.setraw(theirs)
        settings = termios.tcgetattr(theirs)
        settings[4:6] = speed, speed
        termios.tcsetattr(theirs, termios.TCSANOW, settings)
        os.set_blocking(ours, False)
        with in_background(transmit):
            yield os.ttyname(theirs)
    finally:
        os.close(ours)
        os.close(theirs)


def _angle(degrees: float, digits: int, signs: str) -> str:
    whole, minutes = divmod(round(abs(degrees) * 60e5), 60 * 10**5)
    return f"{whole:0{digits}}{minutes / 1e5:08.5f},{signs[degrees < 0]}"
