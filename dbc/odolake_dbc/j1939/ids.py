"""The fields of a J1939 id. Each function takes one id or an array of ids."""

from typing import Any

from odolake_wire.frames import EXTENDED

ANY_SENDER = 0xFE  # the null address sends no data, so DBCs write it to mean any
DM1 = 0xFECA
STANDARD_BROADCASTS = range(0xF000, 0xFF00)  # PGNs; all of FMS is among them
TRANSPORT_CONTROL = 0xEC00
TRANSPORT_DATA = 0xEB00
_BROADCAST = 0xF000  # from here on a PGN's low byte is its own, and below it names the receiver


def pgn_of(can_id: Any) -> Any:
    group = can_id >> 8 & 0x3FFFF
    return group - (group & 0xFF) * (group & 0xFF00 < _BROADCAST)


def sender_of(can_id: Any) -> Any:
    return can_id & 0xFF


def is_transport(can_id: Any) -> Any:
    group = can_id & (EXTENDED | 0x03FF_0000)
    return (group == EXTENDED | TRANSPORT_CONTROL << 8) | (group == EXTENDED | TRANSPORT_DATA << 8)
