"""J1939's transport protocol as a bystander sees it: BAM to everyone, RTS/CTS to one receiver."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from odolake_dbc.j1939.ids import TRANSPORT_CONTROL, pgn_of
from odolake_dbc.series import Origin, groups
from odolake_dbc.transfers import (
    FRAME_BYTES,
    Framing,
    Index,
    Reassembled,
    classic,
    first_bytes,
    reassemble,
)
from odolake_wire.frames import Frames

FRAMING = Framing(sequence_mask=0xFF, timeout_us=1_250_000)
_REQUEST_TO_SEND, _BROADCAST_ANNOUNCEMENT = 16, 32


def receive(frames: Frames, origin: Origin, rows: Index) -> Iterator[Reassembled]:
    """`rows` are transport frames in order of arrival. Two addresses have one transfer open in
    each direction, so there is a result for each bus, sender and receiver."""
    rows = rows[classic(frames, rows)]
    order, parts = groups(frames.bus[rows].astype(np.uint32) << 16 | frames.can_id[rows] & 0xFFFF)
    for part in parts:
        yield _receive(frames, origin, rows[order[part]])


def announced_pgns(frames: Frames, first_row: Index) -> NDArray[np.uint32]:
    named = first_bytes(frames, first_row).view("<u4")[:, 1]  # a spare byte, then the PGN
    return np.asarray(pgn_of(named))


def _receive(frames: Frames, origin: Origin, rows: Index) -> Reassembled:
    data = first_bytes(frames, rows)
    control = pgn_of(frames.can_id[rows]) == TRANSPORT_CONTROL
    opens = control & np.isin(data[:, 0], (_REQUEST_TO_SEND, _BROADCAST_ANNOUNCEMENT))
    size = data[:, 1] | data[:, 2].astype(np.intp) << 8
    sound = (size > 0) & (data[:, 3] == -(-size // FRAME_BYTES)) & (frames.length[rows] == 8)
    # The receiver's answers steer the sender but carry nothing. An unsound announcement stays,
    # as a transfer of nothing, so that its packets cannot join the transfer before it.
    keep = opens | ~control
    size = np.where(opens, size * sound, -1)[keep]
    fresh = ~_sent_again(data[keep], opens[keep])
    rows, size = rows[keep][fresh], size[fresh]
    return reassemble(frames, origin, rows, size, 8, FRAMING)


def _sent_again(data: NDArray[np.uint8], opens: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """A receiver that missed packets asks for them again; we keep the first of each."""
    again = np.zeros(len(data), np.bool_)
    if ((data[1:, 0] <= data[:-1, 0]) & ~opens[1:] & ~opens[:-1]).any():
        packets = np.flatnonzero(~opens)
        content, transfer = data.view(np.uint64)[packets, 0], opens.cumsum()[packets]
        order = np.lexsort((content, transfer))
        again[packets[order[1:]]] = (np.diff(content[order]) == 0) & (np.diff(transfer[order]) == 0)
    return again
