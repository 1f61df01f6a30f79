"""A DBC file to a Database, through cantools' parser."""

from pathlib import Path
from typing import Any

from odolake_dbc.layout import Database, Message, Signal
from odolake_wire.errors import OdolakeError
from odolake_wire.frames import EXTENDED


def load_dbc(path: Path) -> Database:
    return parse_dbc(path.read_bytes(), str(path))


def parse_dbc(content: bytes, origin: str = "the DBC") -> Database:
    """`origin` names the content in errors."""
    import cantools.database

    try:
        parsed: Any = cantools.database.load_string(
            content.decode("utf-8-sig", "replace"), "dbc", strict=False, sort_signals=None
        )
    except cantools.database.UnsupportedDatabaseFormatError as error:
        raise OdolakeError(f"{origin} cannot be read as a DBC: {error}") from error
    return Database(tuple(_message(message) for message in parsed.messages))


def _message(message: Any) -> Message:
    return Message(
        name=message.name,
        can_id=message.frame_id | (EXTENDED if message.is_extended_frame else 0),
        length=message.length,
        signals=tuple(_signal(signal) for signal in message.signals),
        j1939=message.protocol == "j1939",
    )


def _signal(signal: Any) -> Signal:
    return Signal(
        name=signal.name,
        start=signal.start,
        length=signal.length,
        big_endian=signal.byte_order == "big_endian",
        signed=signal.is_signed,
        floating=signal.is_float,
        scale=signal.scale,
        offset=signal.offset,
        unit=signal.unit or "",
        minimum=signal.minimum,
        maximum=signal.maximum,
        comment=signal.comment or "",
        choices={int(raw): str(text) for raw, text in (signal.choices or {}).items()},
        multiplexer=signal.multiplexer_signal,
        multiplexer_values=tuple(signal.multiplexer_ids or ()),
    )
