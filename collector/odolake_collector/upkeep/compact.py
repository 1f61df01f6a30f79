"""Merging the small files of `signals` into large sorted ones, which queries can prune."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from odolake_collector.lake.layout import compact_order
from odolake_collector.lake.ledger import REWRITE, new_number
from odolake_collector.lake.retry import retrying
from odolake_collector.lake.rewrite import row_groups, without_unused_texts
from odolake_collector.lake.signals import COMPACT_PARQUET
from odolake_collector.lake.table import DAY_US, DataFile, Table
from odolake_collector.storage import overlapped

FILE_ROWS = 10_000_000  # bounds memory: a merge holds about 85 bytes a row
GROUP_ROWS = 262_144
_MOST_FILES = 2000  # in one merge
_TIER = 8  # while a day is still written to, this many files of like size make a merge


def compact(table: Table, now_us: int | None = None) -> int:
    """Returns how many files were merged. Given the time, it goes easy on the current day."""

    def merge_one() -> int:
        snapshot = table.snapshot()
        files = next(_merges(snapshot.files(), now_us), [])
        if files:
            groups = _sorted_groups(table, files)
            merged = table.upload_parts(groups, files[0].date, compacted=True, **COMPACT_PARQUET)
            snapshot.commit([merged], files, {REWRITE: new_number()}, data_change=False)
        return len(files)

    return sum(iter(lambda: retrying(merge_one), 0))


def _merges(files: Sequence[DataFile], now_us: int | None) -> Iterator[list[DataFile]]:
    def live(file: DataFile) -> bool:
        return now_us is not None and ((file.last_us or 0) // DAY_US + 1) * DAY_US > now_us

    def kind(file: DataFile) -> tuple[Any, int]:
        # Tiers keep a busy day from being rewritten whole each time that it grows a little.
        return file.date, int(math.log(max(file.rows, 1), _TIER)) if live(file) else -1

    unfinished = (file for file in files if not file.compacted or file.rows < FILE_ROWS // 2)
    for (_, tier), alike in groupby(sorted(unfinished, key=kind), kind):
        ordered = sorted(alike, key=lambda file: file.first_us or 0)[:_MOST_FILES]
        fitting = np.cumsum([file.rows for file in ordered]).searchsorted(FILE_ROWS, side="right")
        chosen = ordered[: max(int(fitting), 1)]
        due = tier < 0 or len(chosen) < len(ordered) or len(chosen) >= _TIER
        if due and (len(chosen) > 1 or not chosen[0].compacted):
            yield chosen


def _sorted_groups(table: Table, files: Sequence[DataFile]) -> Iterator[Any]:
    read = overlapped(table.store, lambda file: list(row_groups(table, file)), files)
    rows = pa.concat_tables(group for groups in read for group in groups)
    for index, field in enumerate(rows.schema):  # one at a time, so that only one is held twice
        whole = rows.select([index]).unify_dictionaries().combine_chunks()
        rows = rows.set_column(index, field, whole.column(0))
        pa.default_memory_pool().release_unused()  # numpy, which sorts, cannot use what it keeps
    order = compact_order(rows)
    for start in range(0, len(order), GROUP_ROWS):
        yield without_unused_texts(rows.take(order[start : start + GROUP_ROWS]))
