"""The rows that erasures take. The lake is read once, however many erasures there are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from odolake_collector.home import Home
from odolake_collector.lake.retry import retrying
from odolake_collector.lake.rewrite import Rewrite, is_among, overlapping, row_groups
from odolake_collector.lake.signals import SIGNALS
from odolake_collector.lake.table import DataFile
from odolake_collector.rights.request import Erasure, trips_of
from odolake_collector.storage import overlapped
from odolake_collector.vault import Tenant


@dataclass(frozen=True)
class Preview:
    values: int
    trips: int


class Extent:
    def __init__(self, home: Home, tenant: Tenant, erasures: Sequence[Erasure]) -> None:
        self._home, self._tenant, self._erasures = home, tenant, erasures
        self._table = home.table(tenant, SIGNALS)
        timed = any(erasure.scope != "vehicle" for erasure in erasures)
        self._columns = ["vehicle", "time"] if timed else ["vehicle"]

    def previews(self) -> list[Preview]:
        everyone = [pseudonym for erasure in self._erasures for pseudonym in erasure.pseudonyms]
        spans_us: dict[str, list[tuple[int, int]]] = {}
        for trip in trips_of(self._home, self._tenant, everyone):
            spans_us.setdefault(trip["vehicle"], []).append((trip["start_time"], trip["end_time"]))

        def trips(erasure: Erasure) -> int:
            theirs = (span for vehicle in erasure.pseudonyms for span in spans_us.get(vehicle, ()))
            return sum(start < erasure.to_us and end >= erasure.from_us for start, end in theirs)

        return list(map(Preview, self.values(), map(trips, self._erasures)))

    def values(self) -> list[int]:
        """For each erasure. A value that two of them take counts for the first."""

        def in_file(file: DataFile) -> NDArray[np.int64]:
            counts = np.zeros(len(self._erasures), np.int64)
            for rows in row_groups(self._table, file, self._columns):
                for number, taken in self._taken(rows):
                    counts[number] += np.count_nonzero(taken)
            return counts

        def in_all() -> list[int]:
            files = self._files(self._table.snapshot().files())
            counts = overlapped(self._table.store, in_file, files, at_once=4)
            return list(sum(counts, np.zeros(len(self._erasures), np.int64)).tolist())

        return retrying(in_all)

    def remove(self) -> None:
        def goes(rows: Any) -> Any:
            marks = np.zeros(rows.num_rows, np.bool_)
            for _, taken in self._taken(rows):
                marks |= taken
            return pa.array(marks)

        Rewrite(self._table, self._columns, goes).carry_out(self._files)

    def _files(self, files: list[DataFile]) -> list[DataFile]:
        periods = {(erasure.from_us, erasure.to_us - 1) for erasure in self._erasures}
        touched = {file for period in periods for file in overlapping(files, *period)}
        return [file for file in files if file in touched]

    def _taken(self, rows: Any) -> Iterator[tuple[int, NDArray[np.bool_]]]:
        present = {
            name for chunk in rows["vehicle"].chunks for name in chunk.dictionary.to_pylist()
        }
        left = np.ones(rows.num_rows, np.bool_)
        for number, erasure in enumerate(self._erasures):
            if present.isdisjoint(erasure.pseudonyms):
                continue
            taken = left & is_among(rows["vehicle"], erasure.pseudonyms).to_numpy()
            if erasure.scope != "vehicle":
                time_us = rows["time"].cast(pa.int64()).to_numpy()
                taken &= (time_us >= erasure.from_us) & (time_us < erasure.to_us)
            left &= ~taken
            yield number, taken
