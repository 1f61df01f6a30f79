"""Bytes to batches. Small batches are unpacked together, since numpy's cost is in its calls."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from odolake_wire.batch import Batch
from odolake_wire.codec.layout import KIND, LONG_STEP, from_planes
from odolake_wire.codec.payloads import unpack_heads, with_tails
from odolake_wire.codec.sections import Sections, sections_of
from odolake_wire.errors import RefusedError
from odolake_wire.frames import Frames
from odolake_wire.samples import Samples

_ROWS_TOGETHER = 32_000  # their columns stay in the processor's cache


def unpack(packed: bytes, offset_us: int = 0) -> Batch:
    """Adds the offset to its times. Raises RefusedError for what `pack` could not have made."""
    [batch] = _batches([(sections_of(packed), offset_us)])
    return batch


def unpack_each(batches: Iterable[tuple[bytes, int]]) -> Iterator[Batch | RefusedError]:
    """What `unpack` would return or raise for each, in their order."""
    waiting: list[tuple[Sections, int]] = []
    rows = 0
    for packed, offset_us in batches:
        try:
            sections = sections_of(packed)
        except RefusedError as refusal:
            yield from _batches(waiting)
            yield refusal
            waiting, rows = [], 0
            continue
        waiting.append((sections, offset_us))
        rows += len(sections.short_steps) + sections.header.kinds + len(sections.names)
        if rows >= _ROWS_TOGETHER:
            yield from _batches(waiting)
            waiting, rows = [], 0
    yield from _batches(waiting)


def _batches(waiting: Sequence[tuple[Sections, int]]) -> Iterator[Batch]:
    if not waiting:
        return
    parts, offsets_us = zip(*waiting, strict=True)
    time_us, (kinds, heads) = _times(parts, offsets_us), _frames(parts)
    bus, can_id, flags, length = (kinds[each] for each in ("bus", "can_id", "flags", "length"))
    name = np.concatenate([part.name for part in parts], dtype=np.int32)
    value = np.concatenate([part.value for part in parts]).view("<f8")
    row = frame = sample = 0
    for part in parts:
        header = part.header
        own = slice(frame, frame := frame + header.frames)
        data = heads[own]
        if part.kinds.wide is not None:
            data = with_tails(data, part.tails, part.kind, part.kinds.wide)
        times = time_us[row : (row := row + header.frames)]
        frames = Frames(header.buses, times, bus[own], can_id[own], flags[own], length[own], data)
        own = slice(sample, sample := sample + header.samples)
        times = time_us[row : (row := row + header.samples)]
        samples = Samples(part.names, times, name[own], value[own])
        yield Batch(frames, samples, header.resolution_us, header.profile_version, header.vin)


def _times(parts: Sequence[Sections], offsets_us: Sequence[int]) -> NDArray[np.int64]:
    counts = np.array([len(part.short_steps) for part in parts])
    resolution_us = np.array([part.header.resolution_us for part in parts])
    ticks = np.concatenate([[0], *(part.short_steps for part in parts)], dtype=np.int64)
    long_steps = np.concatenate([part.long_steps for part in parts], axis=1)
    ticks[np.flatnonzero(ticks == LONG_STEP)] = from_planes(long_steps, "<i8")
    ticks.cumsum(out=ticks)
    start_us = np.array(offsets_us, np.int64) - ticks[counts.cumsum() - counts] * resolution_us
    time_us: NDArray[np.int64] = ticks[1:]
    time_us *= resolution_us.repeat(counts)
    time_us += start_us.repeat(counts)
    return time_us


def _frames(parts: Sequence[Sections]) -> tuple[NDArray[Any], NDArray[np.uint8]]:
    """Each frame's kind and first eight bytes."""
    counts = np.array([part.header.frames for part in parts])
    kinds = np.array([len(part.kinds.table) for part in parts])
    narrowest = np.min_scalar_type(kinds.sum())  # numpy sorts up to 16 bits by radix
    kind = (kinds.cumsum() - kinds).astype(narrowest).repeat(counts)
    kind += np.concatenate([part.kind for part in parts])
    table = np.concatenate([part.kinds.table for part in parts])
    sum_at = np.concatenate([part.kinds.sum_at for part in parts])
    steps = np.concatenate([part.heads for part in parts], axis=1)
    return table.take(kind).view(KIND), unpack_heads(steps, kind, sum_at, counts)
