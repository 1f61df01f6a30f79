"""What the formats that python-can reads have in common."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from odolake_dbc.logs.lines import blocks_of
from odolake_dbc.logs.reader import (
    CUT_LINE,
    ERROR_FRAME,
    UNREADABLE_LINE,
    Pieces,
    Reading,
)
from odolake_wire.batch import LATEST_US
from odolake_wire.frames import (
    BITRATE_SWITCH,
    ERROR_PASSIVE,
    EXTENDED,
    FD,
    ID_MASK,
    REMOTE,
    Frame,
    Frames,
)

_BYTES_A_FRAME = 128
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")

# python-can warns of each line that it cannot read. Here they are counted.
logging.getLogger("can.io").addHandler(logging.NullHandler())


def pieces_of(frames: Iterator[Frame], reading: Reading) -> Pieces:
    buses: set[str] = set()
    while piece := list(islice(frames, reading.block_bytes // _BYTES_A_FRAME + 1)):
        buses.update(frame.bus for frame in piece)
        reading.check_buses(len(buses))
        yield Frames.of(piece)


def frame_of(message: Any, time_us: int, channel: int) -> Frame | None:
    """None if it is not a frame that a bus could carry."""
    can_id, data = message.arbitration_id, bytes(message.data)
    if not 0 <= can_id <= ID_MASK or len(data) > 64 or abs(time_us) > LATEST_US:
        return None
    if message.is_extended_id or can_id > 0x7FF:
        can_id |= EXTENDED
    flags = REMOTE if message.is_remote_frame else 0
    if (message.is_fd or len(data) > 8) and not flags:
        flags = FD | BITRATE_SWITCH * message.bitrate_switch
        flags |= ERROR_PASSIVE * message.error_state_indicator
    return Frame(time_us, str(channel), can_id, b"" if flags & REMOTE else data, flags)


def text_lines(reading: Reading) -> Iterator[tuple[str, bool]]:
    """Each line that is not blank, and whether it has its end."""
    for block in blocks_of(reading):
        ended = block.endswith(b"\n")
        text = _DECIMAL_COMMA.sub(".", block.decode("ascii", "ignore").replace("\0", ""))
        yield from ((line, ended) for line in map(str.strip, text.splitlines()) if line)


@dataclass
class LineParser:
    """Has a python-can reader parse one line at a time.

    Left to itself it ends at the first bad line, and passes over others without a word.
    """

    open_reader: Callable[[Any], Iterable[Any]]
    header: list[str]
    _pending: list[str] = field(default_factory=list)
    _messages: Iterator[Any] | None = None

    def parse(self, line: str) -> Any:
        """None if the line gives no message."""
        self._pending[:] = [line]
        if self._messages is None:
            self._messages = iter(self.open_reader(self._feed()))
        try:
            return next(self._messages)
        except (StopIteration, ValueError, LookupError, OverflowError):
            self._messages = None
            return None

    def _feed(self) -> Iterator[str]:
        yield from self.header
        while self._pending:
            yield self._pending.pop()


def checked(
    reading: Reading, frame: Frame | None, error: bool, line: str, ended: bool
) -> Iterator[Frame]:
    """The frame of a line if it is sound; otherwise the line is counted."""
    last = line.split()[-1]
    half_byte = frame and frame.data and len(last) == 1
    if error:
        reading.skip(ERROR_FRAME)
    elif frame and (ended or not half_byte):
        yield frame
    else:
        reading.skip(UNREADABLE_LINE if ended else CUT_LINE)
