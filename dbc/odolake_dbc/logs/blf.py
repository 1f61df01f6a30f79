"""Vector's binary log: containers, mostly packed with zlib, that hold one stream of objects."""

import io
import struct
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np

from odolake_dbc.logs.fields import Fields, Numbers, data_width, rounded_us, rows_at
from odolake_dbc.logs.files import open_bytes, share_read
from odolake_dbc.logs.reader import (
    CUT_RECORD,
    ERROR_FRAME,
    UNREADABLE_RECORD,
    Clock,
    Pieces,
    Reader,
    Reading,
)
from odolake_dbc.logs.times import microseconds
from odolake_wire.errors import OdolakeError
from odolake_wire.frames import EXTENDED, ID_MASK, Frames

_FILE = struct.Struct("<4xL8xQ16x8H16x")  # the header's size, the file's size, the local start
_OBJECT = struct.Struct("<4s4xLL")  # signature, size and kind
_SIGNATURE = b"LOBJ"
_MOST_PADDING = 4
_LARGEST_BYTES = 32 << 20  # of a container or an object; Vector's containers hold 128 KiB
_STORED, _ZLIB = 0, 2
_CAN, _CONTAINER, _CAN_ERROR, _CAN_2, _CAN_FD, _CAN_FD_64 = 1, 10, 73, 86, 100, 101
_TEN_MICROSECONDS = 1  # any other unit is nanoseconds


def _layout(size: int, /, **fields: tuple[str, int]) -> np.dtype[np.void]:
    kinds, offsets = zip(*fields.values(), strict=True)
    return np.dtype({"names": list(fields), "formats": kinds, "offsets": offsets, "itemsize": size})


_HEAD = _layout(
    32,
    version=("<u2", 6),
    size=("<u4", 8),
    kind=("<u4", 12),
    unit=("<u4", 16),
    time=("<u8", 24),
)
# What comes between the head and the data. The classic frame's fields begin _CAN_FD's too.
_BODY = _layout(
    40,
    channel=("<u2", 0),
    flags=("u1", 2),
    dlc=("u1", 3),
    id=("<u4", 4),
    fd_flags=("u1", 13),
    fd_length=("u1", 14),
    fd64_channel=("u1", 0),
    fd64_length=("u1", 2),
    fd64_flags=("<u4", 12),
    fd64_data_end=("u1", 35),
)


class _DamageError(Exception):
    pass


def probe(head: bytes) -> Reader | None:
    if not head.startswith(b"LOGG") or b"\0" not in head[:8]:
        return None
    return Reader("Vector BLF", _read, Clock.LOCAL, _started_us(head))


def _started_us(head: bytes) -> int:
    try:
        _, _, year, month, _, day, hour, minute, second, ms = _FILE.unpack_from(head)
        return microseconds(datetime(year, month, day, hour, minute, second, ms * 1000, UTC))
    except (struct.error, ValueError):
        return 0


def _read(reading: Reading) -> Pieces:
    with open_bytes(reading.path) as file:
        try:
            head, rest = file.read(_FILE.size), b""
            head_size, file_size, *_ = _FILE.unpack(head)
            file.read(min(max(head_size - _FILE.size, 0), _LARGEST_BYTES))
            for content in _containers(file, reading):
                stream = rest + content  # an object may go on in the next container
                starts, end = _whole_objects(stream)
                yield _frames(np.frombuffer(stream, np.uint8), starts, _started_us(head), reading)
                rest = stream[end:]
                _check_unfinished(rest)
            reading.skip(CUT_RECORD, file.tell() < file_size or _SIGNATURE in rest)
        except (_DamageError, struct.error, zlib.error) as error:
            if file.read(4096).strip(b"\0"):
                raise OdolakeError(
                    f"{reading.path} is a BLF file that is damaged before its end. "
                    "Copy it from its source again."
                ) from error
            reading.skip(CUT_RECORD)


def _containers(file: io.BufferedReader, reading: Reading) -> Iterator[bytes]:
    while head := file.read(_OBJECT.size):
        signature, size, kind = _OBJECT.unpack(head)
        if signature != _SIGNATURE or not _OBJECT.size <= size <= _LARGEST_BYTES:
            raise _DamageError
        body = file.read(size - _OBJECT.size)
        file.read(size % 4)
        reading.progress = share_read(file)
        if kind != _CONTAINER:
            continue
        (method,) = struct.unpack_from("<H14x", body)
        if method == _STORED:
            yield body[16:]
        elif method == _ZLIB:
            unpacker = zlib.decompressobj()  # gives what it can of a container that was cut
            yield unpacker.decompress(body[16:], _LARGEST_BYTES)
            if unpacker.unconsumed_tail:
                raise _DamageError
        else:
            reading.skip(UNREADABLE_RECORD)


def _whole_objects(stream: bytes) -> tuple[Numbers, int]:
    """Where each begins, and where the last ends. It stops at one that is unfinished or damaged."""
    count = max(len(stream) - _OBJECT.size + 1, 0)
    fours: Numbers = np.ndarray(count and count + 8, "<u4", stream, strides=(1,))
    starts = np.flatnonzero(np.frombuffer(stream, np.uint8, count) == _SIGNATURE[0])
    starts = starts[fours[starts] == int.from_bytes(_SIGNATURE, "little")]
    ends = starts + fours[starts + 8]
    # Data can look like a signature too, but then it lies within an object.
    real = np.ones(len(starts), np.bool_)
    for index in np.flatnonzero(ends[:-1] > starts[1:]):
        if real[index]:
            real[index + 1 : starts.searchsorted(ends[index])] = False
    starts, ends = starts[real], np.append(0, ends[real])
    whole = (starts - ends[:-1] <= _MOST_PADDING) & (ends[1:] - starts >= _OBJECT.size)
    count = int(np.append(whole & (ends[1:] <= len(stream)), False).argmin())
    return starts[:count], int(ends[count])


def _check_unfinished(rest: bytes) -> None:
    """What follows the whole objects must be the beginning of another."""
    if len(rest) >= _MOST_PADDING + _OBJECT.size:
        start = rest.find(_SIGNATURE, 0, _MOST_PADDING + len(_SIGNATURE))
        if (
            start < 0
            or not len(rest) - start < _OBJECT.unpack_from(rest, start)[1] <= _LARGEST_BYTES
        ):
            raise _DamageError


def _frames(stream: Numbers, starts: Numbers, started_us: int, reading: Reading) -> Frames:
    head = rows_at(stream, starts, _HEAD.itemsize).view(_HEAD)[:, 0]
    kind = head["kind"]
    fd, fd64 = kind == _CAN_FD, kind == _CAN_FD_64
    body_at = np.where(head["version"] == 2, 40, 32)
    body = rows_at(stream, starts + body_at, _BODY.itemsize).view(_BODY)[:, 0]
    data_at = body_at + np.where(fd64, 40, np.where(fd, 20, 8))
    meant = (kind == _CAN) | (kind == _CAN_2) | fd | fd64

    remote = np.where(fd64, body["fd64_flags"] & 0x10, body["flags"] & 0x80) > 0
    length = np.where(fd, np.minimum(body["fd_length"], 64), np.minimum(body["dlc"], 8))
    length = np.where(fd64, body["fd64_length"], length) * (meant & ~remote)
    # _CAN_FD_64 may hold fewer bytes than it states. Vector's tools take the others as zero.
    data_end = np.where(fd64 & (body["fd64_data_end"] > 0), body["fd64_data_end"], head["size"])
    room = data_end - data_at
    places = np.arange(data_width(length)) < np.minimum(length, room)[:, None]

    ticks = np.minimum(head["time"], 1 << 62).astype(np.int64)
    in_tens = head["unit"] == _TEN_MICROSECONDS
    fields = Fields(
        time_us=started_us + np.where(in_tens, np.minimum(ticks, 1 << 58) * 10, rounded_us(ticks)),
        channel=np.where(fd64, body["fd64_channel"], body["channel"]),
        can_id=body["id"] & ID_MASK,
        extended=body["id"] & EXTENDED > 0,
        remote=remote,
        # Both kinds order these three bits as `Frames.flags` does.
        fd_flags=np.where(fd64, body["fd64_flags"] >> 12, body["fd_flags"] * fd) & 7,
        length=length,
        data=rows_at(stream, starts + data_at, places.shape[1]) * places,
    )
    known = (head["version"] == 1) | (head["version"] == 2)
    sound = meant & known & fields.sound() & (room >= np.where(fd64, 0, length))
    reading.skip(ERROR_FRAME, np.sum(kind == _CAN_ERROR))
    reading.skip(UNREADABLE_RECORD, np.sum(meant & ~sound))
    return fields.frames(sound, reading)
