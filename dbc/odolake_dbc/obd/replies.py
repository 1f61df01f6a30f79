"""Replies of services 01 and 02, cut into their PIDs."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from odolake_dbc.obd.table import pids
from odolake_dbc.series import Origin
from odolake_dbc.transfers import Index, Transfers
from odolake_wire.frames import Frames

# A positive reply starts with its service plus 0x40.
CURRENT_DATA, FREEZE_FRAME, VEHICLE_INFORMATION, REFUSAL = 0x41, 0x42, 0x49, 0x7F
RESPONSE_PENDING = 0x78
MAX_PIDS = 6
REPEAT_US = 2_000  # no tester asks again and is answered this soon
_UNKNOWN = 10_000  # as a PID's length, it fits no reply


@dataclass(frozen=True, eq=False)
class Pieces:
    pid: Index
    data: Transfers  # in order of arrival
    fits: NDArray[np.bool_]  # for each reply: it is known PIDs and their data to its last byte


def split_reply(payload: bytes) -> list[tuple[int, bytes]] | None:
    """The PIDs and data of a whole service 01 reply; None if it is anything else."""
    if payload[:1] != bytes([CURRENT_DATA]):
        return None
    pieces = split(Transfers.of(payload), CURRENT_DATA)
    columns = (pieces.pid.tolist(), pieces.data.start.tolist(), pieces.data.length.tolist())
    return [(pid, payload[at : at + size]) for pid, at, size in zip(*columns, strict=True)] or None


def split(replies: Transfers, service: int) -> Pieces:
    """A reply gives all of its PIDs or none: one wrong length would shift all that follow."""
    header = 2 if service == FREEZE_FRAME else 1  # the PID, and there the frame's number
    usual, other = _lengths()
    pid = np.full((len(replies), MAX_PIDS), -1)
    start, length = np.zeros_like(pid), np.zeros_like(pid)
    end = np.ones(len(replies), np.intp)
    for turn in range(MAX_PIDS):
        going = np.flatnonzero(end < replies.length)
        if not len(going):
            break
        at = replies.start[going] + end[going]
        found = replies.buffer[at]
        size = usual[found]
        if turn == 0:
            size = np.where(other[found] == replies.length[going] - 1 - header, other[found], size)
        # A PID that was asked for twice is answered twice.
        again = (pid[going, :turn] == found[:, None]).any(axis=1)
        pid[going, turn] = np.where(again, -1, found.astype(np.intp))
        start[going, turn], length[going, turn] = at + header, size
        end[going] += header + size
    fits = (end == replies.length) & (end > 1)
    kept = np.flatnonzero((pid >= 0) & fits[:, None])
    row = replies.row[kept // MAX_PIDS]
    data = replace(replies, row=row, start=start.take(kept), length=length.take(kept))
    return Pieces(pid.take(kept), data, fits)


def repeats(replies: Transfers, frames: Frames, origin: Origin) -> NDArray[np.bool_]:
    """Which replies of one ECU only say again what it said an instant before."""
    close = np.abs(np.diff(frames.time_us[replies.row])) <= REPEAT_US
    close &= (np.diff(replies.length) == 0) & (np.diff(origin[replies.row]) == 0)
    suspects = np.flatnonzero(close) + 1
    repeated = np.zeros(len(replies), np.bool_)
    for length in np.unique(replies.length[suspects]).tolist():
        later = suspects[replies.length[suspects] == length]
        same = replies.take(later).matrix(length) == replies.take(later - 1).matrix(length)
        repeated[later] = same.all(axis=1)
    return repeated


@cache
def _lengths() -> tuple[Index, Index]:
    usual, other = np.full((2, 256), _UNKNOWN, np.intp)
    for number, pid in pids().items():
        usual[number], other[number] = pid.length, pid.other_length or _UNKNOWN
    return usual, other
