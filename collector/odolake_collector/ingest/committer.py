"""Stores one tenant's batches exactly once.

A batch is called stored for one reason only: a new snapshot's ledger holds it. So a commit that
was lost, that raised and yet was stored, or that another collector beat, needs no case of its own.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from odolake_collector.archive import Archived, Section, store_bundle
from odolake_collector.home import Home
from odolake_collector.ingest.directory import Directory
from odolake_collector.ingest.gate import Arrival
from odolake_collector.ingest.pieces import Piece
from odolake_collector.ingest.reading import Readings
from odolake_collector.ingest.rows import RowWriter
from odolake_collector.lake.ledger import Ledger, Stream, StreamKey
from odolake_collector.lake.retry import retrying
from odolake_collector.lake.signals import SIGNALS
from odolake_collector.lake.table import DAY_US, Snapshot
from odolake_collector.storage import StorageError
from odolake_collector.vault import Vehicle
from odolake_dbc.series import Tally
from odolake_wire.batch import EARLIEST_US, LATEST_US, Batch
from odolake_wire.codec import pack, unpack_each
from odolake_wire.errors import Reason, RefusedError
from odolake_wire.messages import Verdict

# These keep the first acknowledgements of a backlog from waiting for all of it.
_COMMIT_ROWS = 10_000_000
_COMMIT_BATCHES = 8000
_REUSE_SNAPSHOT_S = 10  # an old one is safe, but its commit is more likely to be refused


@dataclass(frozen=True)
class Outcome:
    arrival: Arrival
    verdict: Verdict
    reason: str = ""
    repeated: bool = False  # it was stored before it came this time


@dataclass
class Progress:
    outcomes: list[Outcome] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)
    values: int = 0


class Committer:
    def __init__(self, home: Home, directory: Directory) -> None:
        self._home, self._directory = home, directory
        self._table = home.table(directory.tenant, SIGNALS)
        self._readings = Readings(home.vault)
        self._snapshot: Snapshot | None = None
        self._synced = -1

    def store(self, arrivals: Sequence[Arrival], report: Callable[[Progress], None]) -> None:
        """Reports each arrival's outcome once it is certain. Raises if the storage fails."""
        waiting = {(arrival.key, arrival.delivery.sequence): arrival for arrival in arrivals}

        new: set[tuple[StreamKey, int]] = set()

        def settle(progress: Progress) -> None:
            for outcome in progress.outcomes:
                del waiting[outcome.arrival.key, outcome.arrival.delivery.sequence]
            report(progress)

        def step() -> None:
            ledger = self._ledger(list(waiting.values()))
            stored = [
                Outcome(arrival, Verdict.STORED, repeated=(key, number) not in new)
                for (key, number), arrival in waiting.items()
                if number in ledger.stream(key)
            ]
            if stored:
                self._table.log.sync(self._synced, ledger.snapshot.version)
                self._synced = ledger.snapshot.version
                settle(Progress(stored))
            if waiting:
                new.update(waiting)
                settle(self._commit(ledger, list(waiting.values())[:_COMMIT_BATCHES]))
            else:
                self._snapshot = ledger.snapshot

        while waiting:
            retrying(step)

    def _ledger(self, arrivals: Sequence[Arrival]) -> Ledger:
        snapshot, self._snapshot = self._snapshot, None
        if snapshot is None or not 0 <= time.time() - snapshot.taken_s < _REUSE_SNAPSHOT_S:
            snapshot = self._table.find_snapshot()
        if snapshot is None:
            raise StorageError(f"{self._table.store.url} is gone; restore it, or remove the tenant")
        ledger = Ledger(snapshot, {arrival.key.shard for arrival in arrivals})
        self._directory.follow(ledger.epochs)
        ledger.recall(arrival.key for arrival in arrivals)
        return ledger

    def _commit(self, ledger: Ledger, arrivals: Sequence[Arrival]) -> Progress:
        tenant = self._directory.tenant
        writer = RowWriter(self._table, tenant, self._readings)
        progress, rows = Progress(tally=writer.tally), 0
        raw: dict[Vehicle, list[Archived]] = {}
        batches = unpack_each((each.delivery.packed, each.delivery.offset_us) for each in arrivals)
        for arrival, batch in zip(arrivals, batches, strict=True):
            if rows >= _COMMIT_ROWS:
                break
            try:
                pieces, whole = self._pieces(arrival, batch)
            except RefusedError as refusal:
                progress.outcomes.append(Outcome(arrival, Verdict.REFUSED, refusal.reason))
                continue
            if not pieces:
                progress.outcomes.append(Outcome(arrival, Verdict.DROPPED))
                continue
            sequence = arrival.delivery.sequence
            span = pieces[0].first_us, pieces[-1].last_us
            ledger.record(arrival.key, Stream((sequence, sequence + 1), *span))
            for piece in pieces:
                rows += len(piece.batch)
                writer.add(piece)
                raw.setdefault(piece.vehicle, []).append(_archived(arrival, piece, whole))
        if raw:
            writer.flush()
            if tenant.archives:
                sections = [Section.of(vehicle, batches) for vehicle, batches in raw.items()]
                store_bundle(self._home.archive(tenant), sections)
            files = writer.finish()
            ledger.commit(files)
            progress.values = sum(file.rows for file in files)
        return progress

    def _pieces(self, arrival: Arrival, batch: Batch | RefusedError) -> tuple[list[Piece], bool]:
        """The pieces, and whether they are the batch as it came."""
        delivery, name = arrival.delivery, arrival.address.device
        if name not in self._directory.devices or self._directory.devices[name].revoked:
            raise RefusedError(Reason.REVOKED)  # since it passed the gate
        if isinstance(batch, RefusedError):
            raise batch
        if len(batch):
            first_us, last_us = batch.span_us()
            if first_us < EARLIEST_US or last_us > min(LATEST_US, first_us + DAY_US):
                raise RefusedError(Reason.IMPOSSIBLE_TIME)
        pieces = self._directory.pieces(name, batch, arrival.key.stream, delivery.estimated)
        return pieces, len(pieces) == 1 and pieces[0].batch is batch


def _archived(arrival: Arrival, piece: Piece, whole: bool) -> Archived:
    delivery = arrival.delivery
    packed = delivery.packed if whole else pack(piece.batch.shifted(-delivery.offset_us))
    return Archived(
        piece.stream,
        delivery.sequence,
        packed,
        delivery.offset_us,
        delivery.estimated,
        piece.first_us,
        piece.last_us,
    )
