"""Trouble codes: those in a reply of service 03, 07 or 0A, and what a code means."""

import re

import numpy as np
from numpy.typing import NDArray

from odolake_dbc.j1939 import texts
from odolake_dbc.obd import python_obd
from odolake_dbc.transfers import Index, Transfers
from odolake_wire.names import DTC_PENDING, DTC_PERMANENT, DTC_STORED

MESSAGES = {0x43: DTC_STORED, 0x47: DTC_PENDING, 0x4A: DTC_PERMANENT}  # by a reply's first byte
_SYSTEMS = {"P": "powertrain", "C": "chassis", "B": "body", "U": "network"}


def codes_of(payload: bytes) -> list[str] | None:
    """The codes of a reply as CAN carries it, with a count after the service. None if it is no
    such reply, which is not the same as a reply that lists no code."""
    reply = Transfers.of(payload)
    if not payload or payload[0] not in MESSAGES or not is_whole(reply)[0]:
        return None
    return list(dict.fromkeys(map(code_name, listed(reply)[1].tolist())))


def is_whole(replies: Transfers) -> NDArray[np.bool_]:
    return np.asarray(replies.length == 2 + 2 * replies.byte(1))


def listed(replies: Transfers, offset: int = 2) -> tuple[Index, Index]:
    """Each code's reply, and its number. 0000 is filler."""
    reply, pairs = replies.records(offset, 2)
    number = pairs.view(">u2")[:, 0].astype(np.intp)
    return reply[number != 0], number[number != 0]


def code_name(number: int) -> str:
    return f"{'PCBU'[number >> 14]}{number & 0x3FFF:04X}"


def describe(code: str) -> str:
    """The meaning of a code such as P0171 or SPN100_FMI1; empty if it is not a code."""
    if fault := re.fullmatch(r"SPN(\d{1,6})_FMI(\d{1,2})", code):
        return texts.describe(int(fault[1]), int(fault[2]))
    if not re.fullmatch(r"[PCBU][0-3][0-9A-F]{3}", code):
        return ""
    system = _SYSTEMS[code[0]]
    if re.match(r".1|[CBU]2|P3[0-3]", code):  # its meaning differs from one maker to the next
        return f"Maker's own {system} code"
    return python_obd.code_text(code) or f"Standard {system} code"
