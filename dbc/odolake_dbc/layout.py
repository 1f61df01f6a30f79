"""What a DBC says, reduced to what decoding and finding roles need."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Signal:
    name: str
    start: int  # as in the DBC: the lowest bit if little-endian, the highest if big-endian
    length: int
    big_endian: bool = False
    signed: bool = False
    floating: bool = False
    scale: float = 1
    offset: float = 0
    unit: str = ""
    minimum: float | None = None
    maximum: float | None = None
    comment: str = ""
    choices: Mapping[int, str] = field(default_factory=dict)
    multiplexer: str | None = None  # present only while that signal's raw value is one of...
    multiplexer_values: tuple[int, ...] = ()

    @property
    def first_bit(self) -> int:
        """Counted from the frame's start in the signal's own byte order."""
        return self.start ^ 7 if self.big_endian else self.start

    @property
    def bytes_needed(self) -> int:
        return (self.first_bit + self.length + 7) // 8

    @property
    def bits(self) -> frozenset[int]:
        """The bits that it covers, numbered as in the DBC."""
        span = range(self.first_bit, self.first_bit + self.length)
        return frozenset(bit ^ 7 if self.big_endian else bit for bit in span)


@dataclass(frozen=True)
class Message:
    name: str
    can_id: int  # with odolake_wire.frames.EXTENDED if 29-bit
    length: int
    signals: tuple[Signal, ...]
    j1939: bool = False


@dataclass(frozen=True)
class Database:
    messages: tuple[Message, ...]
    repairs: tuple[str, ...] = ()  # what was mended or left out while loading, in words


@dataclass(frozen=True)
class BusDatabase:
    """A database and the bus that it serves; every bus if None."""

    bus: str | None
    database: Database
