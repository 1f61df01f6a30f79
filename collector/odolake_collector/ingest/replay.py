"""Decoding archived batches again, and swapping exactly the rows that they are the source of."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from odolake_collector.archive import Archived, key_id, read_bundle
from odolake_collector.home import Home
from odolake_collector.ingest.directory import Directory
from odolake_collector.ingest.pieces import Piece
from odolake_collector.ingest.reading import Readings
from odolake_collector.ingest.rows import RowWriter
from odolake_collector.lake.ledger import REWRITE, Ledger, Stream, StreamKey, new_number
from odolake_collector.lake.retry import retrying
from odolake_collector.lake.rewrite import Rewrite, Staging, StaleError, overlapping, until_fresh
from odolake_collector.lake.signals import SIGNALS
from odolake_collector.lake.table import DataFile
from odolake_collector.storage import Store, overlapped
from odolake_collector.vault import Device, Tenant
from odolake_dbc.series import Series, Tally
from odolake_wire.codec import unpack
from odolake_wire.topics import SHARDS

Span = tuple[int, int]  # first and last time
Windows = dict[str, dict[int, Span]]  # by stream and sequence: where that batch's rows are swapped


@dataclass
class Replayed:
    batches: int = 0
    removed: int = 0
    added: int = 0
    tally: Tally = field(default_factory=Tally)


def replay(home: Home, tenant: Tenant, device: str | None, period: Span) -> Replayed:
    """For one device or for all, in one commit."""
    return until_fresh(lambda: retrying(lambda: _replay(home, tenant, device, period)))


def _replay(home: Home, tenant: Tenant, name: str | None, period: Span) -> Replayed:
    table, archive = home.table(tenant, SIGNALS), home.archive(tenant)
    shards = [home.vault.device(tenant.name, name).shard] if name else range(SHARDS)
    before, directory = Ledger(table.snapshot(), shards), Directory(home.vault, tenant)
    directory.refresh()
    devices = [device for device in directory.devices.values() if name in (None, device.name)]
    bundles = [entry.key for entry in archive.entries() if entry.key.endswith(".bundle")]
    windows = _windows(before, tenant, _archived(archive, bundles, devices), period)
    if not windows:
        return Replayed()
    staging = Staging(before.snapshot)
    writer = RowWriter(table, directory.tenant, Readings(home.vault), _clipped)
    done: set[tuple[str, int, int]] = set()  # a commit that was tried again is archived twice
    for device, each in _archived(archive, bundles, devices):
        window = windows.get(each.stream, {}).get(each.sequence)
        if window and (each.stream, each.sequence, each.first_us) not in done:
            done.add((each.stream, each.sequence, each.first_us))
            batch = unpack(each.packed, each.offset_us)
            for piece in directory.pieces(device.name, batch, each.stream, each.estimated):
                first_us, last_us = max(piece.first_us, window[0]), min(piece.last_us, window[1])
                writer.add(replace(piece, first_us=first_us, last_us=last_us))
    if len({batch[:2] for batch in done}) < sum(map(len, windows.values())):
        raise StaleError  # a bundle expired in between
    files = writer.finish()
    spans = {stream: sorted(set(of.values())) for stream, of in windows.items()}
    rewrite = Rewrite(table, ["stream", "time"], lambda rows: _inside(rows, spans))
    edges = [edge for of in spans.values() for span in of for edge in span]
    removed = rewrite.count(overlapping(before.snapshot.files(), min(edges), max(edges)))
    numbers: list[int] = []

    def swapped() -> bool:
        ledger = Ledger(table.snapshot(), shards)
        snapshot = ledger.snapshot
        current: list[DataFile] = overlapping(snapshot.files(), min(edges), max(edges))
        if snapshot.transactions([REWRITE])[REWRITE] in numbers or set(files) & set(current):
            table.log.sync(before.snapshot.version, snapshot.version)
            return True
        staging.check(snapshot)
        # More rows than before mean that a batch has come in whose source we have not read.
        if ledger.epochs != before.epochs or rewrite.count(current) != removed:
            raise StaleError
        add, remove = rewrite.apply(current)
        numbers.append(new_number())
        snapshot.commit([*files, *add], remove, {REWRITE: numbers[-1]})
        return False

    while not retrying(swapped):
        pass
    return Replayed(len(done), removed, sum(file.rows for file in files), writer.tally)


def _archived(
    archive: Store, bundles: Sequence[str], devices: Sequence[Device]
) -> Iterator[tuple[Device, Archived]]:
    owners = {key_id(vehicle): (d, vehicle) for d in devices for vehicle in d.vehicles}
    for content in overlapped(archive, archive.get, bundles, at_once=8):
        for section in read_bundle(content):
            if owner := owners.get(section.key_id):
                yield from ((owner[0], each) for each in section.open(owner[1]))


def _windows(
    ledger: Ledger, tenant: Tenant, archived: Iterator[tuple[Device, Archived]], period: Span
) -> Windows:
    at_hand: dict[StreamKey, dict[int, Span]] = defaultdict(dict)
    for device, each in archived:
        key = StreamKey(device.shard, tenant.hash("device", device.name), each.stream)
        stream = ledger.stream(key)
        # Not what was never committed, nor a replayed file that an import has replaced since.
        if each.sequence in stream and not stream.revision:
            first_us, last_us = at_hand[key].get(each.sequence, (each.first_us, each.last_us))
            at_hand[key][each.sequence] = min(first_us, each.first_us), max(last_us, each.last_us)
    found = {k.stream: dict(_runs(spans, ledger.stream(k), period)) for k, spans in at_hand.items()}
    return {stream: of for stream, of in found.items() if of}


def _runs(spans: dict[int, Span], stream: Stream, period: Span) -> Iterator[tuple[int, Span]]:
    """Neighbouring batches can overlap a little in time. So where a run's neighbour is stored but
    has left the archive, the batch at that end keeps its rows."""
    for _, numbered in groupby(enumerate(sorted(spans)), lambda pair: pair[1] - pair[0]):
        run = [sequence for _, sequence in numbered]
        first_us = spans[run[0]][1] + 1 if run[0] - 1 in stream else min(spans[n][0] for n in run)
        last_us = spans[run[-1]][0] - 1 if run[-1] + 1 in stream else max(spans[n][1] for n in run)
        window = max(first_us, period[0]), min(last_us, period[1])
        for sequence in run:
            if max(spans[sequence][0], window[0]) <= min(spans[sequence][1], window[1]):
                yield sequence, window


def _inside(rows: Any, spans: dict[str, list[Span]]) -> Any:
    streams = rows["stream"].combine_chunks()
    codes, time_us = streams.indices.to_numpy(), rows["time"].cast(pa.int64()).to_numpy()
    inside = np.zeros(rows.num_rows, np.bool_)
    for code, stream in enumerate(streams.dictionary.to_pylist()):
        for first_us, last_us in spans.get(stream, ()):
            inside |= (codes == code) & (time_us >= first_us) & (time_us <= last_us)
    return pa.array(inside)


def _clipped(series: list[Series], pieces: list[Piece], first_origin: int) -> list[Series]:
    """Without the values outside their piece's first and last time."""
    firsts_us, lasts_us = np.array([(piece.first_us, piece.last_us) for piece in pieces]).T
    return [
        s.take((s.time_us >= firsts_us[piece]) & (s.time_us <= lasts_us[piece]))
        for s, piece in ((each, each.origin - first_origin) for each in series)
    ]
