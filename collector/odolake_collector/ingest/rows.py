"""Pieces to uploaded Parquet files, in bounded memory."""

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from odolake_collector.ingest.pieces import Piece
from odolake_collector.ingest.reading import Reading, Readings
from odolake_collector.lake.signals import by_day, quickest_encoding, to_arrow
from odolake_collector.lake.table import DataFile, Table, date_of
from odolake_collector.vault import Tenant
from odolake_dbc.series import Series, Tally
from odolake_wire.errors import OdolakeError

_DECODE_ROWS = 200_000  # of eight bytes, so a CAN FD frame counts for eight
_SPARSE_VALUES = 4  # for each row
_FILE_VALUES = 800_000
# Parquet's writer releases the GIL, so it works beside the decoding of the next file.
_THREADS = min(os.cpu_count() or 1, 4)
_uploads = ThreadPoolExecutor(_THREADS, "upload")


# Gets the values of some pieces and the origin of the first, and returns those to be written.
Sift = Callable[[list[Series], list[Piece], int], list[Series]]


class UndecodableError(OdolakeError):
    """A fault of ours, which something in the data has set off."""


class RowWriter:
    """Nothing that it uploads is visible until the caller commits the files of `finish`."""

    def __init__(self, table: Table, tenant: Tenant, readings: Readings, sift: Sift | None = None):
        self._sift = sift
        self.tally, self.withheld = Tally(), set[str]()
        self._table, self._tenant, self._readings = table, tenant, readings
        self._waiting: dict[Reading, list[Piece]] = {}
        self._waiting_rows, self._step_rows = 0, _DECODE_ROWS
        self._series: list[Series] = []
        self._held = 0  # values in those
        self._labels: dict[str, list[str]] = {"vehicle": [], "stream": []}
        self._uploading: deque[Future[list[DataFile]]] = deque()
        self._files: list[DataFile] = []

    def add(self, piece: Piece) -> None:
        self._waiting.setdefault(self._readings.of(self._tenant, piece.device), []).append(piece)
        self._waiting_rows += piece.batch.frames.data.size // 8 + len(piece.batch.samples)
        if self._waiting_rows >= self._step_rows:
            self.decode()
            self._upload_if_full()

    def take_over(self, other: "RowWriter") -> None:
        """All that it has decoded, so that small inputs share a file."""
        origins = {id(each.origin): each.origin for each in other._series}
        moved = {key: origin + len(self._labels["vehicle"]) for key, origin in origins.items()}
        self._series += (
            Series(s.source, s.message, s.signal, s.time_us, s.value, moved[id(s.origin)])
            for s in other._series
        )
        for name, labels in other._labels.items():
            self._labels[name] += labels
        self._held += other._held
        self._files += other._files
        self._uploading += other._uploading
        self._wait(_THREADS)
        self._upload_if_full()

    def flush(self) -> None:
        """Starts to upload all that was added, and does not wait for it."""
        self.decode()
        if self._series:
            self._upload()

    def finish(self) -> list[DataFile]:
        self.flush()
        self._wait(0)
        return self._files

    def decode(self) -> None:
        held = self._held
        for reading, pieces in self._waiting.items():
            # Sorted, so that each vehicle's values lie together and compress well.
            pieces.sort(key=lambda piece: (piece.vehicle.pseudonym, piece.first_us))
            first_origin = len(self._labels["vehicle"])
            try:
                series = reading.read(pieces, first_origin, self.tally, self.withheld)
            except (ArithmeticError, AssertionError, LookupError, TypeError, ValueError) as error:
                raise UndecodableError(f"decoding failed ({type(error).__name__})") from error
            self._series += self._sift(series, pieces, first_origin) if self._sift else series
            self._labels["vehicle"] += (piece.vehicle.pseudonym for piece in pieces)
            self._labels["stream"] += (piece.stream for piece in pieces)
        self._held = sum(map(len, self._series))
        # Each step has a cost for each signal, so where rows give few values, steps are longer.
        sparse = self._held - held < _SPARSE_VALUES * self._waiting_rows
        self._step_rows = _DECODE_ROWS * (2 if sparse else 1)
        self._waiting, self._waiting_rows = {}, 0

    def _upload_if_full(self) -> None:
        if self._held >= _FILE_VALUES:
            self._upload()

    def _upload(self) -> None:
        self._wait(_THREADS)
        self._uploading.append(_uploads.submit(_write, self._table, self._series, self._labels))
        self._series, self._held, self._labels = [], 0, {"vehicle": [], "stream": []}

    def _wait(self, most_unfinished: int) -> None:
        while len(self._uploading) > most_unfinished:
            self._files += self._uploading.popleft().result()


def _write(table: Table, series: list[Series], labels: dict[str, list[str]]) -> list[DataFile]:
    series = sorted(series, key=lambda each: (each.message, each.source))
    encoding = quickest_encoding(series)
    days = ((to_arrow(of, _only_used(labels, of)), day_us) for day_us, of in by_day(series))
    return [table.upload(rows, date_of(day_us), **encoding) for rows, day_us in days]


def _only_used(labels: dict[str, list[str]], series: list[Series]) -> dict[str, list[str]]:
    """A file holds every label that it is given, and an erasure finds only those that have rows."""
    if len(set(zip(*labels.values(), strict=True))) == 1:
        return labels
    used = np.zeros(len(labels["vehicle"]), np.bool_)
    for origin in {id(each.origin): each.origin for each in series}.values():
        used[origin] = True
    stand_ins = np.where(used, np.arange(len(used)), used.argmax()).tolist()
    return {name: [texts[origin] for origin in stand_ins] for name, texts in labels.items()}
