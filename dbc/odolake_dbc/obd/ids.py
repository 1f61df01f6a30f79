"""The CAN ids of OBD-II (ISO 15765-4). The tests on them take one id or an array of ids."""

from typing import Any

from odolake_wire.frames import EXTENDED

_PHYSICAL = EXTENDED | 0x18DA_0000  # then the receiver's address and the sender's
_TESTER = 0xF1
_TO_ALL = (0x7DF, EXTENDED | 0x18DB_33F1)


def is_reply(can_id: Any) -> Any:
    return (can_id >> 3 == 0x7E8 >> 3) | (can_id >> 8 == _PHYSICAL >> 8 | _TESTER)


def is_request(can_id: int) -> bool:
    to_one = 0x7E0 <= can_id <= 0x7E7 or can_id & ~0xFF00 == _PHYSICAL | _TESTER
    return to_one or can_id in _TO_ALL


def request_id(reply_id: int) -> int | None:
    """The id that an ECU listens on, if the id of its replies follows a convention that tells."""
    if 0x708 <= reply_id <= 0x7FF and reply_id - 8 not in _TO_ALL:
        return reply_id - 8
    if reply_id & EXTENDED and reply_id & 0x03FF_0000 == 0x00DA_0000:
        return reply_id & ~0xFFFF | (reply_id & 0xFF) << 8 | reply_id >> 8 & 0xFF
    return None
