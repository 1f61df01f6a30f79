"""Vector's binary log, read by python-can."""

import io
import struct
import zlib
from collections.abc import Iterator
from typing import Any

from odolake_dbc.logs.files import open_bytes, share_read
from odolake_dbc.logs.messages import frame_of, pieces_of
from odolake_dbc.logs.reader import (
    CUT_RECORD,
    ERROR_FRAME,
    UNREADABLE_RECORD,
    Clock,
    Pieces,
    Reader,
    Reading,
)
from odolake_wire.errors import OdolakeError
from odolake_wire.frames import Frame


def probe(head: bytes) -> Reader | None:
    if not head.startswith(b"LOGG") or b"\0" not in head[:8]:
        return None
    try:
        started_us = _started_us(_opened(io.BytesIO(head)))
    except (struct.error, ValueError):
        started_us = 0
    return Reader("Vector BLF", _read, Clock.LOCAL, started_us)


def _opened(file: Any) -> Any:
    from can import BLFReader

    return BLFReader(file)


def _started_us(reader: Any) -> int:
    """The header has the local time to the millisecond, which python-can takes for UTC."""
    return round(float(reader.start_timestamp) * 1000) * 1000


def _read(reading: Reading) -> Pieces:
    return pieces_of(_frames(reading), reading)


def _frames(reading: Reading) -> Iterator[Frame]:
    from can.io.blf import BLFParseError

    with open_bytes(reading.path) as file:
        try:
            reader = _opened(file)
            started_us = _started_us(reader)
            reader.start_timestamp = 0.0  # a float cannot hold both a date and nanoseconds
            reader.stop = lambda: None  # it would close the file
            for count, message in enumerate(reader):
                if count % 4096 == 0:
                    reading.progress = share_read(file)
                time_us = started_us + round(message.timestamp * 1e6)
                if message.is_error_frame:
                    reading.skip(ERROR_FRAME)
                elif frame := frame_of(message, time_us, message.channel + 1):
                    yield frame
                else:
                    reading.skip(UNREADABLE_RECORD)
            reading.skip(CUT_RECORD, file.tell() < reader.file_size)
        except (BLFParseError, struct.error, zlib.error, ValueError) as error:
            if file.read(4096).strip(b"\0"):
                raise OdolakeError(
                    f"{reading.path} is a BLF file that is damaged before its end. "
                    "Copy it from its source again."
                ) from error
            reading.skip(CUT_RECORD)
