"""A batch to bytes and back, without loss. docs/wire-format.md gives the layout."""

import struct
import threading
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
import zstandard
from numpy.typing import NDArray

from odolake_wire.batch import Batch
from odolake_wire.errors import Reason, RefusedError
from odolake_wire.frames import EXTENDED, ID_MASK, Frames
from odolake_wire.payloads import Shapes, pack_payloads, unpack_payloads
from odolake_wire.samples import Name, Samples

VERSION = 1
MAX_PACKED_BYTES = 120_000  # sealed, it still fits the 128 KB that AWS IoT Core allows
MAX_UNPACKED_BYTES = 4_000_000
MAX_ROWS = 60_000  # frames and samples together

_Count = Annotated[int, msgspec.Meta(ge=0, le=MAX_UNPACKED_BYTES)]
_Text = Annotated[str, msgspec.Meta(max_length=200)]
_KIND = np.dtype([("can_id", "<u4"), ("bus", "u1"), ("flags", "u1"), ("length", "u1"), ("", "u1")])
_LONG_STEP = 255
_HEADER_SIZE = struct.Struct("<I")
_GARBLED = (
    zstandard.ZstdError,
    msgspec.DecodeError,
    struct.error,
    ValueError,
    IndexError,
    RecursionError,
)
_contexts = threading.local()  # zstd's are costly to make and cannot be shared between threads


class _Header(msgspec.Struct, array_like=True):
    resolution_us: Annotated[int, msgspec.Meta(ge=1, le=60_000_000)]
    profile_version: Annotated[int, msgspec.Meta(ge=0)]
    vin: _Text | None
    buses: Annotated[tuple[_Text, ...], msgspec.Meta(max_length=32)]
    names: msgspec.Raw
    kinds: _Count
    frames: _Count
    samples: _Count


def pack(batch: Batch) -> bytes:
    """Raises RefusedError(TOO_LARGE) for a batch past a limit: the caller splits it."""
    frames, samples = batch.frames, batch.samples
    _check_limit(len(batch), MAX_ROWS, "rows")
    kinds, kind = _kinds_of(frames)
    used, name = np.unique(samples.name, return_inverse=True)
    header = msgspec.msgpack.encode(
        _Header(
            batch.resolution_us,
            batch.profile_version,
            batch.vin,
            frames.buses,
            msgspec.Raw(msgspec.msgpack.encode([samples.names[index] for index in used])),
            len(kinds),
            len(frames),
            len(samples),
        )
    )
    ticks = np.concatenate([frames.time_us, samples.time_us]) // batch.resolution_us
    steps = np.diff(ticks, prepend=0)
    long = (steps < 0) | (steps >= _LONG_STEP)
    long_planes = _planes(steps[long].astype("<i8"))
    summed, payloads = pack_payloads(frames.data, kind, kinds["length"])
    sections = [
        _HEADER_SIZE.pack(len(header)) + header + _planes(kinds) + summed.tobytes(),
        kind.tobytes(),
        np.where(long, _LONG_STEP, steps).astype(np.uint8).tobytes(),
        long_planes[: np.count_nonzero(long)],  # the lowest bytes are noise, and the rest are not
        long_planes[np.count_nonzero(long) :],
        payloads,
        _planes(name.astype("<u2")) + samples.value.astype("<f8").tobytes(),
    ]
    _check_limit(sum(map(len, sections)), MAX_UNPACKED_BYTES, "bytes unpacked")
    packed = bytes([VERSION]) + _compress(sections)
    _check_limit(len(packed), MAX_PACKED_BYTES, "bytes packed")
    return packed


def unpack(packed: bytes) -> Batch:
    """Raises RefusedError for anything that `pack` could not have made."""
    _check_limit(len(packed), MAX_PACKED_BYTES, "bytes packed")
    if packed[:1] != bytes([VERSION]):
        raise RefusedError(Reason.UNKNOWN_VERSION, f"batch format {packed[:1].hex()}")
    try:
        return _parse(_decompress(packed[1:]))
    except _GARBLED as error:
        raise RefusedError(Reason.MALFORMED, str(error)) from error


def _parse(body: bytes) -> Batch:
    position = _HEADER_SIZE.size + _HEADER_SIZE.unpack_from(body)[0]
    header = msgspec.msgpack.decode(body[_HEADER_SIZE.size : position], type=_Header)
    _check_limit(header.frames + header.samples, MAX_ROWS, "rows")

    def read(count: int, dtype: Any = np.uint8) -> NDArray[Any]:
        nonlocal position
        column: NDArray[Any] = np.frombuffer(body, dtype, count, position)
        position += column.nbytes
        return column

    def read_planes(count: int, dtype: Any) -> NDArray[Any]:
        return _from_planes(read(count * np.dtype(dtype).itemsize), dtype)

    kinds = _kinds(read(header.kinds * (_KIND.itemsize + 1)).tobytes(), len(header.buses))
    kind = read(header.frames, _index_type(header.kinds))
    short_steps = read(header.frames + header.samples)
    long = (short_steps == _LONG_STEP).nonzero()[0]
    steps = short_steps.astype(np.int64)
    steps[long] = read_planes(len(long), "<i8")
    time_us = np.add.accumulate(steps, out=steps)
    if header.resolution_us != 1:
        time_us *= header.resolution_us
    of_frame = kinds.table.take(kind).view(_KIND)
    frames = Frames(
        buses=header.buses,
        time_us=time_us[: header.frames],
        bus=of_frame["bus"],
        can_id=of_frame["can_id"],
        flags=of_frame["flags"],
        length=of_frame["length"],
        data=unpack_payloads(read, kind, kinds.shapes),
    )
    names = _names(bytes(header.names))
    name = read_planes(header.samples, "<u2").astype(np.int32)
    samples = Samples(names, time_us[header.frames :], name, read(header.samples, "<f8"))
    if position != len(body) or (header.samples and name.max() >= len(names)):
        raise ValueError("the columns do not fit the header")
    return Batch(frames, samples, header.resolution_us, header.profile_version, header.vin)


class _Kinds(NamedTuple):
    table: NDArray[np.uint64]  # of _KIND, as the plain numbers that numpy gathers quickest
    shapes: Shapes


@lru_cache(maxsize=256)  # a vehicle's batches mostly have the same, and so do a fleet's
def _kinds(encoded: bytes, buses: int) -> _Kinds:
    content, count = np.frombuffer(encoded, np.uint8), len(encoded) // (_KIND.itemsize + 1)
    kinds, summed = _from_planes(content[: len(content) - count], _KIND), content[-count:]
    if count and (kinds["length"].max() > 64 or kinds["bus"].max() >= buses):
        raise ValueError("a frame's length or bus is out of range")
    if ((kinds["can_id"] > 0x7FF) & (kinds["can_id"] | ID_MASK != EXTENDED | ID_MASK)).any():
        raise ValueError("a frame's id has neither 11 nor 29 bits")
    return _Kinds(kinds.view(np.uint64), Shapes.of(kinds["length"], summed))


@lru_cache(maxsize=64)
def _names(encoded: bytes) -> tuple[Name, ...]:
    names = msgspec.msgpack.decode(encoded, type=list[tuple[_Text, _Text, _Text]])
    return tuple(Name(*name) for name in names)


def _kinds_of(frames: Frames) -> tuple[NDArray[Any], NDArray[Any]]:
    """The distinct (id, bus, flags, length), and which of them each frame is."""
    keys = np.zeros(len(frames), _KIND)
    for column in ("can_id", "bus", "flags", "length"):
        keys[column] = getattr(frames, column)
    kinds, kind = np.unique(keys.view("<u8"), return_inverse=True)
    return kinds.view(_KIND), kind.astype(_index_type(len(kinds)))


def _index_type(count: int) -> str:
    return "u1" if count <= 256 else "<u2"


def _planes(column: NDArray[Any]) -> bytes:
    """All first bytes, then all second bytes, and so on: like bytes side by side compress best."""
    return column.view(np.uint8).reshape(-1, column.dtype.itemsize).T.tobytes()


def _from_planes(planes: NDArray[np.uint8], dtype: Any) -> NDArray[Any]:
    return np.frombuffer(planes.reshape(np.dtype(dtype).itemsize, -1).T.tobytes(), dtype)


def _compress(sections: list[bytes]) -> bytes:
    if not hasattr(_contexts, "compressor"):
        # Larger tables pack a batch no smaller, and cost a gateway megabytes.
        tuning = zstandard.ZstdCompressionParameters(
            compression_level=9, hash_log=15, chain_log=15, min_match=5, write_content_size=True
        )
        _contexts.compressor = zstandard.ZstdCompressor(compression_params=tuning)
    stream = _contexts.compressor.compressobj(size=sum(map(len, sections)))
    packed = b""
    for section in sections:
        packed += stream.compress(section)
        if len(section) > 500:  # large enough to repay an entropy table of its own
            packed += stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
    return packed + bytes(stream.flush())


def _decompress(compressed: bytes) -> bytes:
    size = zstandard.frame_content_size(compressed)
    if size < 0:
        raise ValueError("the unpacked size is not declared")
    _check_limit(size, MAX_UNPACKED_BYTES, "bytes unpacked")
    if not hasattr(_contexts, "decompressor"):
        _contexts.decompressor = zstandard.ZstdDecompressor()
    return bytes(_contexts.decompressor.decompress(compressed, allow_extra_data=False))


def _check_limit(size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise RefusedError(Reason.TOO_LARGE, f"{size} {unit}; the limit is {limit}")
