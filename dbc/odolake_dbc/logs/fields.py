"""Frames as a log states them, a column for each field."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from odolake_dbc.logs.reader import Reading
from odolake_wire.batch import LATEST_US
from odolake_wire.frames import EXTENDED, FD, ID_MASK, REMOTE, Frames

Numbers = NDArray[Any]
Mask = NDArray[np.bool_]
DLC_BYTES = np.array([*range(9), 12, 16, 20, 24, 32, 48, 64], np.uint8)


@dataclass(frozen=True, eq=False)
class Fields:
    """A number that could not be read is negative."""

    time_us: Numbers
    channel: Numbers
    can_id: Numbers
    extended: Mask
    remote: Mask
    fd_flags: Numbers
    length: Numbers  # zero for a remote frame
    data: NDArray[np.uint8]

    def sound(self) -> Mask:
        """Which of them a bus could have carried."""
        sound = (self.channel >= 0) & (np.abs(self.time_us) <= LATEST_US)
        sound &= (self.can_id >= 0) & (self.can_id <= ID_MASK)
        return sound & (self.length >= 0) & (self.length <= 64)

    def frames(self, rows: Mask, reading: Reading) -> Frames:
        channels, bus = np.unique(self.channel[rows], return_inverse=True)
        reading.check_buses(len(channels))
        can_id = self.can_id.astype(np.uint32)
        can_id[self.extended | (can_id > 0x7FF)] |= EXTENDED
        fd = (self.fd_flags & FD > 0) | (self.length > 8)
        flags = np.where(self.remote, REMOTE, (self.fd_flags | FD) * fd)
        return Frames(
            buses=tuple(map(str, channels.tolist())),
            time_us=self.time_us[rows],
            bus=bus.astype(np.uint8),
            can_id=can_id[rows],
            flags=flags[rows].astype(np.uint8),
            length=self.length[rows].astype(np.uint8),
            data=self.data.compress(rows, axis=0),
        )


def data_width(length: Numbers) -> int:
    return 64 if (length > 8).any() else 8


def rounded_us(time_ns: Numbers) -> Numbers:
    return np.asarray((time_ns + 500) // 1000)


def rows_at(buffer: NDArray[np.uint8], starts: Numbers, size: int) -> NDArray[np.uint8]:
    """`size` bytes from each start, a row each. Bytes past the end read as zero."""
    if len(starts) and (missing := int(starts.max()) + size - len(buffer)) > 0:
        buffer = np.concatenate([buffer, np.zeros(missing, np.uint8)])
    kind = "<u8" if size == 8 else f"V{size}"
    count = max(len(buffer) - size + 1, 0)
    windows: Numbers = np.ndarray(count, kind, buffer.data, strides=(1,))
    return np.asarray(windows[starts]).view(np.uint8).reshape(-1, size)
