"""An MF4 file as pieces of frames."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from odolake_dbc.logs.fields import rows_at
from odolake_dbc.logs.files import is_gzip, open_bytes
from odolake_dbc.logs.mf4.blocks import Data, Mdf
from odolake_dbc.logs.mf4.layout import ERROR, DataGroup, Group, layout_of
from odolake_dbc.logs.mf4.merge import merged
from odolake_dbc.logs.mf4.records import Payloads, frames_of, raw_of
from odolake_dbc.logs.mf4.unsorted import scan
from odolake_dbc.logs.reader import (
    CUT_RECORD,
    ERROR_FRAME,
    UNREADABLE_RECORD,
    Clock,
    Pieces,
    Reader,
    Reading,
)
from odolake_wire.frames import Frames

_LENGTH_BYTES = 4


def probe(path: Path, head: bytes) -> Reader | None:
    if not head.startswith((b"MDF     4.", b"UnFinMF 4.")):
        return None
    with _opened(path) as mdf:
        layout = layout_of(mdf)
    return Reader("MF4", _read, Clock.LOCAL if layout.local else Clock.UTC, layout.start_ns // 1000)


@contextmanager
def _opened(path: Path) -> Iterator[Mdf]:
    with open_bytes(path) as file:
        if not is_gzip(path):
            yield Mdf(path, file)
            return
        # Blocks link backwards too, and gzip can only go back by starting over.
        with tempfile.TemporaryFile() as unpacked:
            shutil.copyfileobj(file, unpacked)
            yield Mdf(path, unpacked)


def _read(reading: Reading) -> Pieces:
    with _opened(reading.path) as mdf:
        layout = layout_of(mdf)
        stored = [(each, mdf.data(each.data_at)) for each in layout.data_groups]
        reading.skip(CUT_RECORD, any(data.cut and not data.size for _, data in stored))
        stored = [(each, data) for each, data in stored if data.size]
        total = sum(data.size for _, data in stored)
        runs, least = [], min(reading.block_bytes, 1 << 16)
        for each, data in stored:
            # Each group reads in proportion to its size, so that all keep pace in bounded memory.
            share = replace(
                reading, block_bytes=max(reading.block_bytes * data.size // total, least)
            )
            read = _unsorted if each.id_bytes else _sorted
            runs.append(read(mdf, each, data, layout.start_ns, share))
        for frames in merged(runs):
            reading.progress = sum(data.reached for _, data in stored) / total
            yield frames


def _sorted(mdf: Mdf, layout: DataGroup, data: Data, start_ns: int, reading: Reading) -> Pieces:
    group = layout.groups[0]
    if len(layout.groups) > 1 or not group.record_bytes:
        raise mdf.damaged("its records cannot be told apart")
    if group.kind == ERROR:
        reading.skip(ERROR_FRAME, data.size // group.record_bytes)
        data.reached = data.size
        return
    outside = mdf.data(group.payloads_at) if group.payloads_at else None
    first = 0
    for records in data.records(group.record_bytes, reading.block_bytes):
        payloads = _stored_payloads(outside, group, records) if outside else None
        frames, sound = frames_of(group, records, first, start_ns, payloads)
        first += len(records)
        reading.skip(CUT_RECORD if outside and outside.cut else UNREADABLE_RECORD, (~sound).sum())
        yield frames if sound.all() else frames.take(sound)
    reading.skip(CUT_RECORD, data.cut or data.size % group.record_bytes > 0)


def _stored_payloads(outside: Data, group: Group, records: np.ndarray) -> Payloads:
    """Each record holds the place of its data bytes, and there they follow their own length."""
    places = raw_of(replace(group.fields["DataBytes"], data_type=0), records).astype(np.uint64)
    starts = np.minimum(places, outside.size, out=places).view(np.int64)
    lowest = int(starts.min())
    buffer = outside.read(lowest, int(starts.max()) - lowest + _LENGTH_BYTES + 64)
    starts -= lowest
    stated = rows_at(buffer, starts, _LENGTH_BYTES).view("<u4")[:, 0]
    starts += _LENGTH_BYTES
    return Payloads(buffer, starts, np.minimum(stated, len(buffer) - starts))


def _unsorted(mdf: Mdf, layout: DataGroup, data: Data, start_ns: int, reading: Reading) -> Pieces:
    seen: Counter[int] = Counter()
    among = {group.address for group in layout.groups}
    outside = {
        group.address: mdf.data(group.payloads_at)
        for group in layout.groups
        if group.payloads_at and group.payloads_at not in among
    }
    for block, found in scan(data, layout, reading):
        parts, places = [], []
        for each in found:
            group = each.group
            if group.kind == ERROR:
                reading.skip(ERROR_FRAME, len(each.starts))
                continue
            records = rows_at(block, each.starts, group.record_bytes or 1)
            payloads = each.payloads
            if group.address in outside:
                payloads = _stored_payloads(outside[group.address], group, records)
            frames, sound = frames_of(group, records, seen[group.address], start_ns, payloads)
            seen[group.address] += len(records)
            reading.skip(UNREADABLE_RECORD, (~sound).sum())
            parts.append(frames if sound.all() else frames.take(sound))
            places.append(each.starts if sound.all() else each.starts[sound])
        frames = Frames.concat(parts)
        yield frames.take(np.concatenate(places).argsort(kind="stable")) if parts[1:] else frames
