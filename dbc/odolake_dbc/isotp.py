"""ISO-TP (ISO 15765-2) with normal addressing, as OBD-II and most UDS use it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from odolake_dbc.series import Origin
from odolake_dbc.transfers import FRAME_BYTES, Framing, Index, Reassembled, first_bytes, reassemble
from odolake_wire.frames import EXTENDED, Frames

MAX_BYTES = 4095
FIRST_ID = 0x600  # diagnostics give way to all other traffic, so their ids are the highest
SINGLE, FIRST, CONSECUTIVE, FLOW_CONTROL = range(4)  # a frame's first four bits
FRAMING = Framing(sequence_mask=0x0F, timeout_us=1_000_000)
_FIRST_BYTES = 6
_NOT_J1939 = 1 << 25  # J1939 leaves the ids that have this bit to others


def may_carry(can_id: Any) -> Any:
    """Whether makers put diagnostics on such an id. Takes one id or an array of them."""
    addressed = (can_id & 0x01FF_0000 == 0x00DA_0000) | (can_id & _NOT_J1939 != 0)
    return (can_id >= FIRST_ID) & ((can_id < EXTENDED) | addressed)


def segment(payload: bytes) -> list[bytes]:
    """The classic frames that carry `payload`, without padding."""
    size = len(payload)
    if not 0 < size <= MAX_BYTES:
        raise ValueError(f"ISO-TP carries 1 to {MAX_BYTES} bytes, not {size}")
    if size <= FRAME_BYTES:
        return [bytes([size]) + payload]
    return [(FIRST << 12 | size).to_bytes(2) + payload[:_FIRST_BYTES]] + [
        bytes([CONSECUTIVE << 4 | number % 16]) + payload[start : start + FRAME_BYTES]
        for number, start in enumerate(range(_FIRST_BYTES, size, FRAME_BYTES), 1)
    ]


def receive(frames: Frames, origin: Origin, rows: Index) -> tuple[Reassembled, int]:
    """Reassembles the frames of one id, and counts those that are no part of ISO-TP."""
    data, length = first_bytes(frames, rows), frames.length[rows]
    kind, low = data[:, 0] >> 4, (data[:, 0] & 0x0F).astype(np.intp)
    size: NDArray[Any] = np.where(kind == FIRST, low << 8 | data[:, 1], low)
    # A single frame of more than eight bytes states its size in the second.
    long = (data[:, 0] == SINGLE) & (length > 8)
    size[long] = data[long, 1]
    header = np.where(long | (kind == FIRST), 2, 1)
    single = (long | (kind == SINGLE) & (length <= 8)) & (size > 0) & (header + size <= length)
    first = (kind == FIRST) & (size > FRAME_BYTES) & (header + size > length) & (length >= 8)
    keep = single | first | (kind == CONSECUTIVE)
    malformed = int((~keep & (kind != FLOW_CONTROL)).sum())
    size[kind == CONSECUTIVE] = -1
    return reassemble(frames, origin, rows[keep], size[keep], header[keep], FRAMING), malformed
