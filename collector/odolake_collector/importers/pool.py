"""The rows of the files that share a commit. One that fails halfway leaves none among them."""

import numpy as np

from odolake_collector.importers.commit import SharedCommit
from odolake_collector.importers.imported import Imported, Together
from odolake_collector.importers.overlap import Overlap
from odolake_collector.ingest.pieces import Piece
from odolake_collector.ingest.reading import Readings
from odolake_collector.ingest.rows import RowWriter, Sift
from odolake_collector.protect import Guard
from odolake_collector.vault import Tenant
from odolake_dbc.series import Series
from odolake_wire.batch import Batch
from odolake_wire.frames import CONTEXT

# Decoding has a cost for each signal, which up to here outweighs that of the frames.
_SMALL_FRAMES = 10_000


class Pool:
    def __init__(self, commit: SharedCommit, tenant: Tenant, readings: Readings) -> None:
        self.commit, self._tenant, self._readings = commit, tenant, readings
        self.rows = self.writer(self._count)
        self.kept: dict[str, Imported] = {}  # by stream
        self.small: list[tuple[Imported, list[Piece]]] = []
        self.decoded: list[RowWriter] = []  # of kept files, until `gather`

    def writer(self, sift: Sift) -> RowWriter:
        return RowWriter(self.commit.table, self._tenant, self._readings, sift)

    def guard(self, piece: Piece) -> Guard:
        return self._readings.of(self._tenant, piece.device).guard

    def gather(self) -> None:
        """An error here may be of any kept file's upload, so then nothing may be committed."""
        while self.decoded:
            self.rows.take_over(self.decoded.pop())

    def carry_out(self) -> None:
        """Decodes the small files in one pass, commits, and completes each file's result."""
        for _, pieces in self.small:
            for piece in pieces:
                self.rows.add(piece)
        for stream in self.commit.carry_out(self.rows.finish()):
            self.kept[stream].replaced = True
        if len(self.small) == 1:
            [(only, _)] = self.small
            only.tally.add(self.rows.tally)
            only.withheld = self.rows.withheld
        elif self.small:
            for imported, pieces in self.small:
                flags = (piece.batch.frames.flags for piece in pieces)
                imported.tally.frames = sum(int((f & CONTEXT == 0).sum()) for f in flags)
                imported.alone = False
            imported.together = Together(len(self.small), self.rows.tally, self.rows.withheld)

    def _count(self, series: list[Series], pieces: list[Piece], first: int) -> list[Series]:
        edges = np.arange(first, first + len(pieces) + 1, dtype=np.int32)
        ends = sum((each.origin.searchsorted(edges) for each in series), np.zeros(len(edges), int))
        for piece, count in zip(pieces, np.diff(ends).tolist(), strict=True):
            self.kept[piece.stream].values += count
        return series


class FileRows:
    """One file's, apart from the pool until `keep`."""

    def __init__(self, pool: Pool, stream: str, imported: Imported) -> None:
        self.imported, self._pool, self._stream = imported, pool, stream
        self._own = pool.writer(self._sift)
        self.overlap = Overlap(pool.commit.table, stream)
        self._pieces: list[Piece] | None = []  # None once it proves not to be a small file

    def add(self, batch: Batch, pieces: list[Piece]) -> None:
        imported, (first_us, last_us) = self.imported, batch.span_us()
        imported.first_us = min(imported.first_us, first_us)
        imported.last_us = max(imported.last_us, last_us)
        imported.samples += len(batch.samples)
        imported.dropped += len(batch) - sum(len(piece.batch) for piece in pieces)
        if self._pieces is not None:
            pieces = self._pieces = self._pieces + pieces
            frames = sum(len(piece.batch) for piece in pieces)
            if frames < _SMALL_FRAMES and not imported.samples and not self.overlap.streams:
                return
        self._pieces = None
        for piece in pieces:
            self._own.add(piece)

    def keep(self) -> None:
        if self._pieces is None:
            self._own.decode()
            self.imported.tally, self.imported.withheld = self._own.tally, self._own.withheld
            self._pool.decoded.append(self._own)
        else:
            self._pool.small.append((self.imported, self._pieces))
        self._pool.kept[self._stream] = self.imported

    def _sift(self, series: list[Series], pieces: list[Piece], first: int) -> list[Series]:
        decoded = sum(map(len, series))
        if decoded and self.overlap.streams:
            files, guard = self._pool.commit.files, self._pool.guard(pieces[0])
            series = self.overlap.without_copies(series, files, guard)
        kept = sum(map(len, series))
        self.imported.values += kept
        self.imported.copies += decoded - kept
        return series
