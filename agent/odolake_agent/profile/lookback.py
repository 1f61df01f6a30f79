"""The frames that the profile left out, for as long as a trigger may still want them."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from odolake_wire.batch import Batch
from odolake_wire.codec import pack, unpack
from odolake_wire.frames import Frames

MAX_BYTES = 2_000_000  # half a minute of two saturated buses, at the usual 4 bytes a frame
_PART_BYTES = 56_000  # of payloads: they and their times pack within the limit, however random

Window = tuple[int, int]  # its first and its last time


def within(time_us: NDArray[np.int64], windows: list[Window]) -> NDArray[np.bool_]:
    inside = np.zeros(len(time_us), np.bool_)
    for first_us, last_us in windows:
        inside |= (time_us >= first_us) & (time_us <= last_us)
    return inside


class Lookback:
    """Packed, since columns would take six times the memory."""

    def __init__(self) -> None:
        self._parts: deque[tuple[Window, bytes]] = deque()
        self._lost_until_us = -(2**62)

    def add(self, frames: Frames, keep_from_us: int) -> None:
        rows = _PART_BYTES // (frames.data.shape[1] + 4)
        for start in range(0, len(frames), rows):
            self._append(frames.take(slice(start, start + rows)))
        size = sum(len(packed) for _, packed in self._parts)
        while self._parts and (size > MAX_BYTES or self._parts[0][0][1] < keep_from_us):
            (_, last_us), packed = self._parts.popleft()
            size -= len(packed)
            self._lost_until_us = max(self._lost_until_us, last_us)

    def reaches(self, time_us: int) -> bool:
        return time_us > self._lost_until_us

    def recall(self, windows: list[Window]) -> list[Frames]:
        """Takes out the frames of these windows, so that none is recalled twice."""
        recalled, parts, self._parts = [], self._parts, deque()
        for (first_us, last_us), packed in parts:
            if any(first_us <= end_us and start_us <= last_us for start_us, end_us in windows):
                frames = unpack(packed).frames
                wanted = within(frames.time_us, windows)
                recalled.append(frames.take(wanted))
                self._append(frames.take(~wanted))
            else:
                self._parts.append(((first_us, last_us), packed))
        return recalled

    def _append(self, frames: Frames) -> None:
        if len(frames):
            batch = Batch(frames)
            self._parts.append((batch.span_us(), pack(batch)))
