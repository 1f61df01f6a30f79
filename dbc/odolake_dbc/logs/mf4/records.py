"""MF4 records to frames."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from odolake_dbc.logs.fields import DLC_BYTES, rows_at
from odolake_dbc.logs.mf4.blocks import Bytes
from odolake_dbc.logs.mf4.layout import REMOTE_FRAME, TIME, Field, Group
from odolake_dbc.logs.reader import MAX_BUSES
from odolake_wire.frames import (
    BITRATE_SWITCH,
    ERROR_PASSIVE,
    EXTENDED,
    FD,
    ID_MASK,
    REMOTE,
    Frames,
)

_KEPT = {
    width: np.tril(np.full((width + 1, width), 0xFF, np.uint8), -1).view(np.uint64)
    for width in (8, 64)
}


@dataclass(frozen=True, eq=False)
class Payloads:
    """Data bytes that lie outside their records."""

    buffer: Bytes
    starts: NDArray[Any]
    room: NDArray[Any]  # how many bytes each has


def frames_of(
    group: Group, records: Bytes, first: int, start_ns: int, payloads: Payloads | None
) -> tuple[Frames, NDArray[np.bool_]]:
    """The frames, and which of them make sense. `first` is the number of the first record."""
    count = len(records)

    def values(name: str) -> NDArray[Any]:
        field = group.fields[name]
        raw = np.arange(first, first + count) if field.virtual else raw_of(field, records)
        if (field.scale, field.offset) == (1, 0):
            return raw
        return (raw * field.scale + field.offset).astype(np.int64)

    def flag(name: str, bit: int) -> Bytes | np.uint8:
        if name not in group.fields:
            return np.uint8(0)
        return values(name).astype(np.bool_).view(np.uint8) * np.uint8(bit)

    time = group.fields[TIME]
    raw = np.arange(first, first + count) if time.virtual else raw_of(time, records)
    with np.errstate(all="ignore"):
        elapsed_us = np.multiply(raw, time.scale * 1e6, dtype=np.float64)
        elapsed_us += time.offset * 1e6 + start_ns % 1000 / 1000
        sound = np.abs(elapsed_us) < 2.0**62
        time_us = np.rint(elapsed_us, out=elapsed_us).astype(np.int64)
    time_us += start_ns // 1000

    # Some writers mark a 29-bit id in the id's own top bit.
    can_id = values("ID").astype(np.uint32, copy=False) & np.uint32(EXTENDED | ID_MASK)
    extended = (can_id > 0x7FF).view(np.uint8) | flag("IDE", 1)
    if extended.any():
        can_id |= extended.astype(np.uint32) << 31

    flags = np.zeros(count, np.uint8)
    if group.kind == REMOTE_FRAME:
        flags |= REMOTE
        length, data = np.zeros(count, np.uint8), np.zeros((count, 8), np.uint8)
    else:
        flags |= flag("EDL", FD)
        if "DataLength" in group.fields:
            stated = values("DataLength")
        else:
            dlc = values("DLC") & 15
            stated = np.where(flags, DLC_BYTES[dlc], np.minimum(dlc, 8))
        room = group.fields["DataBytes"].bits // 8 if payloads is None else payloads.room
        fits = (stated >= 0) & (stated <= 64) & (stated <= room)
        sound &= fits
        length = stated.astype(np.uint8) * fits.view(np.uint8)
        data = _data(group.fields["DataBytes"], records, length, payloads)
        flags |= (length > 8).view(np.uint8) * np.uint8(FD)
        if flags.any():
            flags |= flags * (flag("BRS", BITRATE_SWITCH) | flag("ESI", ERROR_PASSIVE))

    channel = values("BusChannel") if "BusChannel" in group.fields else np.ones(count, np.uint8)
    sound &= (channel >= 0) & (channel < MAX_BUSES)
    buses, bus = _buses(channel.astype(np.uint8))
    return Frames(buses, time_us, bus, can_id, flags, length, data), sound


def _data(field: Field, records: Bytes, length: Bytes, payloads: Payloads | None) -> Bytes:
    width = 64 if length.max() > 8 else 8
    if payloads is None:
        data = _bytes_of(records, field.byte, min(field.bits // 8, width), width)
    else:
        data = rows_at(payloads.buffer, payloads.starts, width)
    words = data.view(np.uint64)
    if length.min() < width:
        words = words & _KEPT[width].take(length, axis=0)
    return np.require(words, requirements=("C", "A", "W")).view(np.uint8)


def _buses(channel: Bytes) -> tuple[tuple[str, ...], Bytes]:
    low, high = int(channel.min()), int(channel.max())
    if high - low < 2:
        return tuple(map(str, range(low, high + 1))), channel - np.uint8(low)
    present = np.bincount(channel) > 0
    numbers = (present.cumsum() - 1).astype(np.uint8)
    return tuple(map(str, np.flatnonzero(present).tolist())), numbers.take(channel)


def raw_of(field: Field, records: Bytes) -> NDArray[Any]:
    size = (field.bit + field.bits + 7) // 8
    width = 1 << (size - 1).bit_length()
    big, floating = field.data_type in (1, 3, 5), field.data_type in (4, 5)
    kind = f"{'f' if floating else 'u'}{width}"
    words = _bytes_of(records, field.byte, size, width).view((">" if big else "<") + kind)[:, 0]
    raw: NDArray[Any] = words.astype(kind)
    if floating:
        return raw
    if shift := field.bit + (8 * (width - size) if big else 0):
        raw //= 1 << shift  # numpy shifts bytes one by one, but divides many at once
    if field.bits < 8 * width:
        raw &= (1 << field.bits) - 1
    if field.data_type in (2, 3) and field.bits > 32:  # only a time is wide, and can be negative
        spare = 64 - field.bits
        raw = (raw << spare).view(np.int64) >> spare
    return raw


def _bytes_of(records: Bytes, byte: int, size: int, width: int) -> Bytes:
    """`size` bytes of each record, padded to `width`, with each row contiguous."""
    if size == width and (records.strides[1] == 1 or size == 1):
        return records[:, byte : byte + size]
    padded = np.zeros((len(records), width), np.uint8)
    for index in range(size):
        padded[:, index] = records[:, byte + index]
    return padded
