"""Payloads that span frames. ISO-TP and J1939 both send an announcement, then numbered frames,
so one reassembler serves both."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from odolake_dbc.series import Origin
from odolake_wire.frames import CONTEXT, FD, Frames, Rows

Index = NDArray[np.intp]
FRAME_BYTES = 7  # of payload in a classic frame, after the byte that numbers the frame
_SLACK_BYTES = 64  # room after a buffer's last payload, which spares `matrix` a copy of it all


@dataclass(frozen=True, eq=False)
class Transfers:
    """Whole payloads in order of arrival, each a stretch of one shared buffer."""

    row: Index  # of its last frame, which gives it its time and its origin
    start: Index
    length: Index
    buffer: NDArray[np.uint8]

    def __len__(self) -> int:
        return len(self.row)

    @classmethod
    def of(cls, payload: bytes) -> Self:
        zero = np.zeros(1, np.intp)
        return cls(zero, zero, zero + len(payload), np.frombuffer(payload + b"\0", np.uint8))

    @classmethod
    def of_frames(cls, frames: Frames, rows: Index) -> Self:
        """Each frame as a payload of its own."""
        start = np.arange(len(rows)) * frames.data.shape[1]
        data = frames.data.take(rows, axis=0)
        return cls(rows, start, frames.length[rows].astype(np.intp), data.ravel())

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        shifts = np.cumsum([0] + [len(part.buffer) for part in parts[:-1]])
        merged = cls(
            np.concatenate([part.row for part in parts]),
            np.concatenate([part.start + at for part, at in zip(parts, shifts, strict=True)]),
            np.concatenate([part.length for part in parts]),
            np.concatenate([part.buffer for part in parts]),
        )
        return merged.take(merged.row.argsort(kind="stable"))

    def take(self, rows: Rows) -> Self:
        return replace(self, row=self.row[rows], start=self.start[rows], length=self.length[rows])

    def byte(self, offset: int) -> Index:
        """That byte of each payload, or -1 past its end."""
        found = self.buffer.take(self.start + offset, mode="clip").astype(np.intp)
        return np.where(offset < self.length, found, -1)

    def matrix(self, width: int) -> NDArray[np.uint8]:
        """The first `width` bytes of each payload; those past its end are not its own."""
        missing = int(self.start.max(initial=0)) + width - len(self.buffer)
        buffer = np.pad(self.buffer, (0, missing)) if missing > 0 else self.buffer
        return np.ascontiguousarray(sliding_window_view(buffer, width)[self.start])

    def records(self, offset: int, size: int) -> tuple[Index, NDArray[np.uint8]]:
        """The records of `size` bytes that follow `offset`, and the payload that each is in."""
        counts = np.maximum(self.length - offset, 0) // size
        owner = np.repeat(np.arange(len(self)), counts)
        number = np.arange(len(owner)) - (counts.cumsum() - counts)[owner]
        records = self.take(owner)
        return owner, replace(records, start=records.start + offset + number * size).matrix(size)

    def without_context(self, frames: Frames) -> Self:
        """One that ends in a context frame was an earlier batch's."""
        return self.take(frames.flags[self.row] & CONTEXT == 0)


@dataclass(frozen=True, eq=False)
class Reassembled:
    """What became of the frames that one sender sent to one receiver."""

    transfers: Transfers
    first_row: Index  # of each transfer's announcement
    open_rows: Index  # the frames of a transfer that the next frame could carry on
    broken: int  # transfers that lost a frame, or were given up


@dataclass(frozen=True)
class Framing:
    sequence_mask: int  # the bits of a frame's first byte that count 1, 2, 3...
    timeout_us: int


def reassemble(
    frames: Frames,
    origin: Origin,
    rows: Index,
    size: NDArray[Any],
    header: NDArray[Any] | int,
    framing: Framing,
) -> Reassembled:
    """For each of `rows`, `size` is the bytes that the frame announces, or -1 if it carries a
    transfer on. `header` says how many bytes of an announcement come before the payload.
    """
    data, length = first_bytes(frames, rows), frames.length[rows]
    # The buffer has all but the first byte of each frame, and a short frame is padded to eight.
    room = np.maximum(length.astype(np.intp) - 1, FRAME_BYTES)
    end = room.cumsum()
    start = end - room + (header - 1)
    place = np.arange(len(rows))
    first = np.flatnonzero(size >= 0)
    head = np.maximum.accumulate(np.where(size >= 0, place, 0))
    number = place - head
    due, full = (start + size)[head] - (end - room), room[head]
    # Each frame is as long as the announcement, except that the last may be shorter.
    follows = (number > 0) & (due > 0) & (length > np.minimum(due, full)) & (room <= full)
    follows &= (data[:, 0] ^ number) & framing.sequence_mask == 0
    follows[1:] &= np.abs(np.diff(frames.time_us[rows])) <= framing.timeout_us
    follows[1:] &= np.diff(origin[rows]) == 0

    # A run ends before the next frame that does not follow, which may be the next announcement.
    stops = np.append(np.flatnonzero(~follows), len(rows))
    last = stops[(~follows).cumsum()[first]] - 1
    whole = end[last] - start[first] >= size[first]
    # A transfer cut by the end of its batch is not broken: the next batch repeats it.
    cut = np.append(np.diff(origin[rows]) != 0, True)[last]
    is_open = len(first) and not whole[-1] and last[-1] == len(rows) - 1
    done = first[whole]
    body = data[:, 1:].ravel()
    if len(body) < room.sum():  # CAN FD
        body = frames.data[rows, 1:][np.arange(frames.data.shape[1] - 1) < room[:, None]]
    buffer = np.concatenate([body, np.zeros(_SLACK_BYTES, np.uint8)])
    transfers = Transfers(rows[last[whole]], start[done], size[done].astype(np.intp), buffer)
    open_rows = rows[first[-1] :] if is_open else rows[:0]
    return Reassembled(transfers, rows[done], open_rows, int((~whole & ~cut).sum()))


def without_context(frames: Frames, rows: Index) -> Index:
    return np.asarray(rows[frames.flags[rows] & CONTEXT == 0])


def classic(frames: Frames, rows: Index) -> NDArray[np.bool_]:
    """Which are not CAN FD. Some logs lose the flag, but a length past eight still tells."""
    return np.asarray((frames.flags[rows] & FD == 0) & (frames.length[rows] <= 8))


def first_bytes(frames: Frames, rows: Index) -> NDArray[np.uint8]:
    """The first eight bytes of each frame."""
    return frames.data.take(rows, axis=0) if frames.data.shape[1] == 8 else frames.data[rows, :8]
