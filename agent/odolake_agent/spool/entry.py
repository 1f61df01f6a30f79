"""A spooled batch."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple


class Priority(IntEnum):
    """Lower is sent first and evicted last. Each class has streams of its own."""

    URGENT = 0  # faults, positions, OBD-II, the marks of triggers, and health
    EVENT = 1  # the full-rate bus around a trigger
    BULK = 2


class Key(NamedTuple):
    stream: bytes
    sequence: int


@dataclass(frozen=True)
class Entry:
    stream: bytes
    sequence: int
    packed: bytes
    rows: int  # frames and samples that were counted as seen, so not context, health or a replay
    end_us: int  # its last time, as packed
    offset_us: int = 0  # from its times to UTC; only a guess while it is undated
    estimated: bool = False
    undated_boot: str | None = None  # the boot whose time it waits for
    held: bool = False  # it waits for the VIN
    refusal: str | None = None  # why the collector set it aside
    counts: Mapping[str, int] = field(default_factory=dict)  # the health counts that it carries
    priority: int = Priority.BULK
    frames: int = 0  # those of its rows that are frames

    @property
    def key(self) -> Key:
        return Key(self.stream, self.sequence)

    @property
    def cargo(self) -> dict[str, int]:
        return cargo(self.rows, self.frames, self.counts)

    @property
    def checksum(self) -> int:
        """Neither SQLite nor the codec notices a flipped bit, which would become a wrong value."""
        return zlib.crc32(self.packed, zlib.crc32(f"{self.stream!r}{self.sequence}".encode()))


def cargo(rows: int, frames: int, counts: Mapping[str, int]) -> dict[str, int]:
    """What a batch holds, as the tally reckons it."""
    return {**counts, "frames_stored": frames, "samples_stored": rows - frames}


class UndatedBoot(NamedTuple):
    boot: str
    guess_us: int  # the offset that its own wall clock suggested
    end_us: int
