"""Frames written as candump prints them, and decoded values as plain lists."""

import numpy as np

from odolake_dbc.decoder import Decoder
from odolake_dbc.isotp import segment
from odolake_dbc.layout import BusDatabase
from odolake_dbc.load import parse_dbc
from odolake_wire.frames import EXTENDED, Frame, Frames

HEADER = 'VERSION ""\nNS_ :\nBS_:\nBU_:\n'
J1939 = """
BA_DEF_ BO_ "VFrameFormat" ENUM "StandardCAN","ExtendedCAN","reserved","J1939PG";
BA_DEF_DEF_ "VFrameFormat" "J1939PG";
"""


def frames_of(*lines, step_us=10_000):
    """From lines such as `7E8#03 41 0D 32`, evenly spaced."""
    rows = []
    for number, line in enumerate(lines):
        can_id, data = line.split("#")
        can_id = int(can_id, 16) | (EXTENDED if len(can_id) == 8 else 0)
        rows.append(Frame(number * step_us, "can0", can_id, bytes.fromhex(data)))
    return Frames.of(rows)


def reply(payload, can_id="7E8"):
    payload = bytes.fromhex(payload) if isinstance(payload, str) else payload
    return [f"{can_id}#{frame.ljust(8, b'U').hex()}" for frame in segment(payload)]


def transfer(pgn, payload, sender=0, receiver=0xFF):
    """A BAM, or the sender's half of an RTS/CTS transfer."""
    packets = [payload[at : at + 7].ljust(7, b"\xff") for at in range(0, len(payload), 7)]
    opening = bytes([32 if receiver == 0xFF else 16, *len(payload).to_bytes(2, "little")])
    opening += bytes([len(packets), 0xFF, *pgn.to_bytes(3, "little")])
    to = f"{receiver:02X}{sender:02X}"
    return [f"1CEC{to}#{opening.hex()}"] + [
        f"1CEB{to}#{number:02X}{packet.hex()}" for number, packet in enumerate(packets, 1)
    ]


def dbc(text, bus=None):
    return BusDatabase(bus, parse_dbc((HEADER + text).encode()))


def decode(*lines, dbcs=(), step_us=10_000):
    return Decoder(dbcs).decode(frames_of(*lines, step_us=step_us))


def values(decoded):
    """Lists of values by `SOURCE MESSAGE.SIGNAL`. Checks on the way what every result promises."""
    found = {}
    for series in decoded.series:
        name = f"{series.source} {series.message}.{series.signal}"
        assert name not in found
        assert len(series.value) == len(series.time_us) == len(series.origin) > 0
        assert (series.value.dtype, series.time_us.dtype) == (np.float64, np.int64)
        assert (np.diff(series.origin) >= 0).all()
        found[name] = series.value.tolist()
    return found


def by_signal(decoded):
    return {name.partition(".")[2]: found for name, found in values(decoded).items()}
