"""A batch to bytes."""

import threading
from typing import Any

import msgspec
import numpy as np
import zstandard
from numpy.typing import NDArray

from odolake_wire.batch import Batch
from odolake_wire.codec.layout import (
    HEADER_SIZE,
    KIND,
    LONG_STEP,
    MAX_PACKED_BYTES,
    MAX_ROWS,
    MAX_UNPACKED_BYTES,
    VERSION,
    Header,
    check_limit,
    index_type,
    to_planes,
)
from odolake_wire.codec.payloads import pack_payloads
from odolake_wire.frames import Frames

_contexts = threading.local()  # zstd's are costly to make and cannot be shared between threads


def pack(batch: Batch) -> bytes:
    """Raises RefusedError(TOO_LARGE) for a batch past a limit: the caller splits it."""
    frames, samples = batch.frames, batch.samples
    check_limit(len(batch), MAX_ROWS, "rows")
    kinds, kind = _kinds_of(frames)
    used, name = np.unique(samples.name, return_inverse=True)
    header = msgspec.msgpack.encode(
        Header(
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
    long = (steps < 0) | (steps >= LONG_STEP)
    long_planes = to_planes(steps[long].astype("<i8"))
    summed, payloads = pack_payloads(frames.data, kind, kinds["length"])
    sections = [
        HEADER_SIZE.pack(len(header)) + header + to_planes(kinds) + summed.tobytes(),
        kind.tobytes(),
        np.where(long, LONG_STEP, steps).astype(np.uint8).tobytes(),
        long_planes[: np.count_nonzero(long)],  # the lowest bytes are noise, and the rest are not
        long_planes[np.count_nonzero(long) :],
        payloads,
        to_planes(name.astype("<u2")) + samples.value.astype("<f8").tobytes(),
    ]
    check_limit(sum(map(len, sections)), MAX_UNPACKED_BYTES, "bytes unpacked")
    packed = VERSION + _compress(sections)
    check_limit(len(packed), MAX_PACKED_BYTES, "bytes packed")
    return packed


def _kinds_of(frames: Frames) -> tuple[NDArray[Any], NDArray[Any]]:
    """The distinct (id, bus, flags, length), and which of them each frame is."""
    keys = np.zeros(len(frames), KIND)
    for column in ("can_id", "bus", "flags", "length"):
        keys[column] = getattr(frames, column)
    kinds, kind = np.unique(keys.view("<u8"), return_inverse=True)
    return kinds.view(KIND), kind.astype(index_type(len(kinds)))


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
