"""What each format's reader is given, and what it tells about its file."""

from collections import Counter
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import SupportsInt

from odolake_wire.errors import OdolakeError
from odolake_wire.frames import Frames

# Reasons in `skipped`.
ERROR_FRAME = "error_frame"
XL_FRAME = "can_xl_frame"
CUT_LINE = "cut_line"
UNREADABLE_LINE = "unreadable_line"
CUT_RECORD = "cut_record"
UNREADABLE_RECORD = "unreadable_record"
UNREADABLE_BYTE = "unreadable_byte"

MAX_BUSES = 256

Pieces = Generator[Frames, None, None]


class Clock(Enum):
    UTC = auto()  # or a count from power-on, which the first time shows
    LOCAL = auto()
    NONE = auto()


@dataclass
class Reading:
    """One pass over a file."""

    path: Path
    block_bytes: int = 2 << 20
    skipped: Counter[str] = field(default_factory=Counter)
    progress: float = 0.0
    first_unreadable: str = ""  # a line, for messages

    def skip(self, reason: str, count: SupportsInt = 1) -> None:
        if int(count):
            self.skipped[reason] += int(count)

    def check_buses(self, count: int) -> None:
        if count > MAX_BUSES:
            raise OdolakeError(f"{self.path} names more than {MAX_BUSES} buses. Split it by bus.")


@dataclass(frozen=True)
class Reader:
    format: str
    read: Callable[[Reading], Pieces]  # pieces of any size, with the file's own times
    clock: Clock = Clock.UTC
    started_us: int | None = None  # if the file counts elapsed time from one local start
