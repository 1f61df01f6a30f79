"""A row's `stream` names every imported file that has its value. It goes with the last of them."""

from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from odolake_collector.lake.rewrite import FILES_AT_ONCE, row_groups, upload_copy
from odolake_collector.lake.table import DataFile, Table
from odolake_collector.storage import overlapped

Marks = NDArray[np.bool_]


def owners_of(label: str) -> set[str]:
    return set(label.split())


class Handover:
    """The `leaving` streams give up all their rows; then those in `joining` share the marked ones.

    Each file is copied once, however often asked for.
    """

    def __init__(
        self, table: Table, leaving: Set[str], joining: Mapping[str, Mapping[DataFile, Marks]]
    ) -> None:
        self.left: set[str] = set()  # of `leaving`, those that had rows
        self._table, self._leaving, self._joining = table, leaving, joining
        self._copies: dict[DataFile, DataFile | None] = {}

    def apply(self, files: Iterable[DataFile]) -> tuple[list[DataFile], list[DataFile]]:
        """What to add and what to remove."""
        files = list(dict.fromkeys(files))
        new = [file for file in files if file not in self._copies]
        copies = overlapped(self._table.store, self._copy, new, FILES_AT_ONCE)
        self._copies |= zip(new, copies, strict=True)
        changed = [file for file in files if self._copies[file] != file]
        return [copy for file in changed if (copy := self._copies[file])], changed

    def _copy(self, file: DataFile) -> DataFile | None:
        """The file itself if nothing changes, and None if no row stays."""
        groups = row_groups(self._table, file, ["stream"])
        labels = {label for rows in groups for label in rows["stream"].unique().to_pylist()}
        owners = set[str]().union(*map(owners_of, labels))
        self.left.update(owners & self._leaving)
        joining = {name: of[file] for name, of in self._joining.items() if file in of}
        if not joining and owners.isdisjoint(self._leaving):
            return file
        if not joining and owners <= self._leaving:
            return None
        return upload_copy(self._table, file, self._parts(file, joining))

    def _parts(self, file: DataFile, joining: Mapping[str, Marks]) -> Iterator[Any]:
        start = 0
        for rows in row_groups(self._table, file):
            part = slice(start, start := start + rows.num_rows)
            column = rows["stream"].combine_chunks()
            codes = column.indices.to_numpy().copy()
            owners = [owners_of(label) - self._leaving for label in column.dictionary.to_pylist()]
            for name, marks in joining.items():
                before, after = np.unique(codes[marks[part]], return_inverse=True)
                codes[marks[part]] = len(owners) + after
                owners += [owners[code] | {name} for code in before.tolist()]
            labels = pa.array([" ".join(sorted(each)) for each in owners]).dictionary_encode()
            index = rows.schema.get_field_index("stream")
            relabelled = rows.set_column(index, rows.field(index), labels.take(codes))
            yield relabelled.filter(np.array(list(map(bool, owners)))[codes])
