"""One packed batch, decompressed, checked and cut into its sections."""

import struct
import threading
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np
import zstandard
from numpy.typing import NDArray

from odolake_wire.codec.layout import (
    HEADER_SIZE,
    KIND,
    LONG_STEP,
    MAX_PACKED_BYTES,
    MAX_ROWS,
    MAX_UNPACKED_BYTES,
    VERSION,
    Bytes,
    Header,
    Text,
    check_limit,
    from_planes,
    index_type,
)
from odolake_wire.codec.payloads import sum_places
from odolake_wire.errors import Reason, RefusedError
from odolake_wire.frames import EXTENDED, ID_MASK
from odolake_wire.samples import Name

_GARBLED = (zstandard.ZstdError, msgspec.DecodeError, struct.error, ValueError, RecursionError)
_HEADERS = msgspec.msgpack.Decoder(Header)
_contexts = threading.local()  # zstd's are costly to make and cannot be shared between threads


class Kinds(NamedTuple):
    table: NDArray[np.uint64]  # of KIND, as the plain numbers that numpy gathers quickest
    sum_at: Bytes
    wide: NDArray[np.bool_] | None  # None if no kind has over eight bytes


class Sections(NamedTuple):
    header: Header
    kinds: Kinds
    names: tuple[Name, ...]
    kind: NDArray[Any]
    short_steps: Bytes
    long_steps: Bytes  # planes, as `heads` and `tails` are
    heads: Bytes
    tails: Bytes
    name: NDArray[np.uint16]
    value: Bytes


def sections_of(packed: bytes) -> Sections:
    """Raises RefusedError for anything that `pack` could not have made."""
    check_limit(len(packed), MAX_PACKED_BYTES, "bytes packed")
    if packed[:1] != VERSION:
        raise RefusedError(Reason.UNKNOWN_VERSION, f"batch format {packed[:1].hex()}")
    try:
        return _cut(_decompress(packed[1:]))
    except _GARBLED as error:
        raise RefusedError(Reason.MALFORMED, str(error)) from error


def unpacked_size(packed: bytes) -> int:
    """The bytes that it says it unpacks to, which is unchecked; 0 if it says nothing."""
    try:
        return max(zstandard.frame_content_size(packed[1:]), 0)
    except zstandard.ZstdError:
        return 0


def _cut(body: bytes) -> Sections:
    at = HEADER_SIZE.size + HEADER_SIZE.unpack_from(body)[0]
    header, content = _HEADERS.decode(body[HEADER_SIZE.size : at]), np.frombuffer(body, np.uint8)
    frames, samples = header.frames, header.samples
    check_limit(frames + samples, MAX_ROWS, "rows")
    kinds = _kinds(body[at : (at := at + header.kinds * (KIND.itemsize + 1))], len(header.buses))
    names, index = _names(bytes(header.names)), index_type(header.kinds)
    kind = content[at : (at := at + frames * index.itemsize)].view(index)
    if frames and kind[kind.argmax()] >= len(kinds.table):  # quicker than max
        raise ValueError("a frame's kind is out of range")
    long = body.count(LONG_STEP, at, at + frames + samples)
    wide = 0 if kinds.wide is None else np.count_nonzero(kinds.wide[kind])
    short_steps = content[at : (at := at + frames + samples)]
    long_steps = content[at : (at := at + 8 * long)].reshape(8, long)
    heads = content[at : (at := at + 8 * frames)].reshape(8, frames)
    tails = content[at : (at := at + 56 * wide)]
    name = from_planes(content[at : (at := at + 2 * samples)], "<u2")
    if at + 8 * samples != len(body) or (samples and name[name.argmax()] >= len(names)):
        raise ValueError("the columns do not fit the header")
    return Sections(
        header, kinds, names, kind, short_steps, long_steps, heads, tails, name, content[at:]
    )


@lru_cache(maxsize=256)  # a vehicle's batches mostly have the same, and so do a fleet's
def _kinds(encoded: bytes, buses: int) -> Kinds:
    content, count = np.frombuffer(encoded, np.uint8), len(encoded) // (KIND.itemsize + 1)
    kinds, summed = from_planes(content[: len(content) - count], KIND), content[-count:]
    if count and (kinds["length"].max() > 64 or kinds["bus"].max() >= buses):
        raise ValueError("a frame's length or bus is out of range")
    if ((kinds["can_id"] > 0x7FF) & (kinds["can_id"] | ID_MASK != EXTENDED | ID_MASK)).any():
        raise ValueError("a frame's id has neither 11 nor 29 bits")
    wide = kinds["length"] > 8
    sum_at = sum_places(kinds["length"], summed)
    return Kinds(kinds.view(np.uint64), sum_at, wide if wide.any() else None)


@lru_cache(maxsize=64)
def _names(encoded: bytes) -> tuple[Name, ...]:
    names = msgspec.msgpack.decode(encoded, type=list[tuple[Text, Text, Text]])
    return tuple(Name(*name) for name in names)


def _decompress(compressed: bytes) -> bytes:
    size = zstandard.frame_content_size(compressed)
    if size < 0:
        raise ValueError("the unpacked size is not declared")
    check_limit(size, MAX_UNPACKED_BYTES, "bytes unpacked")
    if not hasattr(_contexts, "decompressor"):
        _contexts.decompressor = zstandard.ZstdDecompressor()
    return bytes(_contexts.decompressor.decompress(compressed, allow_extra_data=False))
