"""What a batch must repeat from the one before it, so that it decodes alone."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from odolake_dbc import isotp
from odolake_dbc.j1939 import transport
from odolake_dbc.j1939.ids import is_transport
from odolake_dbc.obd.ids import is_reply
from odolake_dbc.obd.replies import REPEAT_US
from odolake_dbc.series import Origin, groups
from odolake_dbc.transfers import Index, first_bytes
from odolake_wire.frames import CONTEXT, REMOTE, Frames

MAX_CONTEXT_FRAMES = 2_000  # three of the longest transfers that ISO-TP can announce
_LONGEST_WAIT_US = max(isotp.FRAMING.timeout_us, transport.FRAMING.timeout_us)


def unfinished(frames: Frames) -> Frames:
    """The frames of transfers that are still open at the end of `frames`, flagged CONTEXT.

    An OBD-II reply counts as open for its first 2 ms, in which a copy of it is a repeat.
    Pass a batch together with the context that it started with: a transfer can outlast a batch.
    """
    rows = np.flatnonzero(frames.can_id >= isotp.FIRST_ID)
    rows = rows[frames.flags[rows] & REMOTE == 0]
    chosen = [rows[:0]]
    if len(rows):
        origin = np.zeros(len(frames), np.int32)
        room = MAX_CONTEXT_FRAMES
        found = [*_diagnostic(frames, origin, rows), *_j1939(frames, origin, rows)]
        for transfer in sorted(found, key=lambda each: -each[-1]):  # the liveliest first
            # A CAN FD frame counts as the classic frames that it would fill.
            needed = int(np.maximum(frames.length[transfer], 8).sum()) // 8
            if needed <= room:
                chosen.append(transfer)
                room -= needed
    context = frames.take(np.sort(np.concatenate(chosen)))
    return replace(context, flags=context.flags | np.uint8(CONTEXT))


def resumed(context: Frames, frames: Frames) -> Frames:
    """`frames` after their context, or alone if they cannot carry it on. After a night parked,
    old context would only stretch the batch over the whole night."""
    if not (len(context) and len(frames)):
        return frames
    waited_us = frames.time_us.min() - context.time_us.max()
    return Frames.concat([context, frames]) if waited_us <= _LONGEST_WAIT_US else frames


def with_context(chunks: Iterable[Frames]) -> Iterator[Frames]:
    """A recording's chunks, each made to decode alone."""
    context = Frames.of()
    for chunk in chunks:
        frames = resumed(context, chunk)
        yield frames
        context = unfinished(frames)


def _diagnostic(frames: Frames, origin: Origin, rows: Index) -> Iterator[Index]:
    rows = rows[isotp.may_carry(frames.can_id[rows])]
    ids, data = frames.can_id[rows], first_bytes(frames, rows)
    # No DBC is at hand, so on makers' ids a reply is told by its look: services 0x40 to 0x7F.
    opens = (data[:, 0] >> 4 == isotp.FIRST) & (data[:, 2] >> 6 == 1)
    busy = np.unique(ids[opens | is_reply(ids)])
    rows = rows[np.isin(ids, busy)]
    order, parts = groups(np.searchsorted(busy, frames.can_id[rows]) << 8 | frames.bus[rows])
    for part in parts:
        own = rows[order[part]]
        if not _recent(frames, own, isotp.FRAMING.timeout_us):
            continue
        received, _ = isotp.receive(frames, origin, own)
        if _recent(frames, received.open_rows, isotp.FRAMING.timeout_us):
            yield received.open_rows
        if is_reply(frames.can_id[own[0]]) and _recent(frames, received.transfers.row, REPEAT_US):
            yield own[(own >= received.first_row[-1]) & (own <= received.transfers.row[-1])]


def _j1939(frames: Frames, origin: Origin, rows: Index) -> Iterator[Index]:
    for received in transport.receive(frames, origin, rows[is_transport(frames.can_id[rows])]):
        if _recent(frames, received.open_rows, transport.FRAMING.timeout_us):
            yield received.open_rows


def _recent(frames: Frames, rows: Index, within_us: int) -> bool:
    return bool(len(rows) and frames.time_us[-1] - frames.time_us[rows[-1]] <= within_us)
