"""CAN frames as columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

# Part of `can_id`, as in SocketCAN and DBC files, so that 123 and 00000123 stay two messages.
EXTENDED = 0x8000_0000
ID_MASK = 0x1FFF_FFFF

# Bits of `flags`.
FD = 0x01
BITRATE_SWITCH = 0x02
ERROR_PASSIVE = 0x04
REMOTE = 0x08
CONTEXT = 0x10  # repeated from an earlier batch to complete a transfer; gives no value by itself

Rows = NDArray[np.integer[Any]] | NDArray[np.bool_] | slice


class Frame(NamedTuple):
    """One frame, for sources that are slow by nature and for tests."""

    time_us: int
    bus: str
    can_id: int
    data: bytes
    flags: int = 0


@dataclass(frozen=True, eq=False)
class Frames:
    """Frames in order of arrival. Error frames are not data and never get here."""

    buses: tuple[str, ...]
    time_us: NDArray[np.int64]
    bus: NDArray[np.uint8]  # index into `buses`
    can_id: NDArray[np.uint32]
    flags: NDArray[np.uint8]
    length: NDArray[np.uint8]
    data: NDArray[np.uint8]  # C-contiguous (n, 8), or (n, 64) for CAN FD; zero past `length`

    def __len__(self) -> int:
        return len(self.time_us)

    @classmethod
    def of(cls, frames: Iterable[Frame] = ()) -> Self:
        rows = list(frames)
        buses = {bus: index for index, bus in enumerate(dict.fromkeys(row.bus for row in rows))}
        width = 64 if any(len(row.data) > 8 for row in rows) else 8
        padded = bytearray().join(row.data.ljust(width, b"\0") for row in rows)
        return cls(
            buses=tuple(buses),
            time_us=np.array([row.time_us for row in rows], np.int64),
            bus=np.array([buses[row.bus] for row in rows], np.uint8),
            can_id=np.array([row.can_id for row in rows], np.uint32),
            flags=np.array([row.flags for row in rows], np.uint8),
            length=np.array([len(row.data) for row in rows], np.uint8),
            data=np.frombuffer(padded, np.uint8).reshape(-1, width),
        )

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        parts = [part for part in parts if len(part)]
        if len(parts) < 2:
            return parts[0] if parts else cls.of()
        buses = tuple(dict.fromkeys(bus for part in parts for bus in part.buses))
        width = max(part.data.shape[1] for part in parts)
        return cls(
            buses=buses,
            time_us=np.concatenate([part.time_us for part in parts]),
            bus=np.concatenate([part._bus_among(buses) for part in parts]),
            can_id=np.concatenate([part.can_id for part in parts]),
            flags=np.concatenate([part.flags for part in parts]),
            length=np.concatenate([part.length for part in parts]),
            data=np.concatenate([part._data_of_width(width) for part in parts]),
        )

    def take(self, rows: Rows) -> Self:
        if not isinstance(rows, slice) and rows.dtype == np.bool_:
            rows = np.flatnonzero(rows)
        return replace(
            self,
            time_us=self.time_us[rows],
            bus=self.bus[rows],
            can_id=self.can_id[rows],
            flags=self.flags[rows],
            length=self.length[rows],
            # ndarray.take copies whole rows, several times faster than indexing does.
            data=self.data[rows] if isinstance(rows, slice) else self.data.take(rows, axis=0),
        )

    def shifted(self, offset_us: int) -> Self:
        rest = self.bus, self.can_id, self.flags, self.length, self.data
        return type(self)(self.buses, self.time_us + offset_us, *rest)

    def rows(self) -> list[Frame]:
        columns = (self.time_us, self.bus, self.can_id, self.length, self.flags)
        return [
            Frame(time_us, self.buses[bus], can_id, data[:length].tobytes(), flags)
            for data, time_us, bus, can_id, length, flags in zip(
                self.data, *(column.tolist() for column in columns), strict=True
            )
        ]

    def _bus_among(self, buses: tuple[str, ...]) -> NDArray[np.uint8]:
        if buses[: len(self.buses)] == self.buses:
            return self.bus
        return np.array([buses.index(bus) for bus in self.buses], np.uint8)[self.bus]

    def _data_of_width(self, width: int) -> NDArray[np.uint8]:
        missing = width - self.data.shape[1]
        return np.pad(self.data, ((0, 0), (0, missing))) if missing else self.data


def format_id(can_id: int) -> str:
    """An id as candump prints it: three digits if standard, eight if extended."""
    return f"{can_id & ID_MASK:08X}" if can_id & EXTENDED else f"{can_id:03X}"
