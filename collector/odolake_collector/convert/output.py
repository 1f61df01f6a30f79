"""Series to Parquet or CSV files: long, or wide with a file for each message."""

import contextlib
import re
import secrets
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from odolake_collector.importers.shelf import Shelf
from odolake_collector.lake.signals import PARQUET, quickest_encoding, to_arrow
from odolake_collector.lake.table import TIME
from odolake_dbc.series import Series
from odolake_wire.errors import OdolakeError

Chunks = Iterable[list[Series]]
_WIDE_PARQUET = {"compression": "zstd"}
_CELLS_AS_TEXT = 1 << 18  # at once: text takes many times the room of a table's numbers and codes


def write_long(chunks: Chunks, path: Path, kind: str) -> None:
    filled = filter(None, chunks)
    first = next(filled, [])
    options = {**PARQUET, **quickest_encoding(first)}
    write_file(map(to_arrow, chain([first], filled)), to_arrow([]).schema, path, kind, options)


def write_wide(chunks: Chunks, folder: Path, kind: str) -> None:
    """A message's columns are known only at the end, so its parts wait in a temporary file."""
    folder.mkdir(parents=True, exist_ok=True)
    columns: dict[str, dict[str, Any]] = {}
    with tempfile.TemporaryFile(dir=folder) as file:
        shelf = Shelf(file)
        for series in chunks:
            groups: dict[tuple[str, str], list[Series]] = {}
            for each in series:
                groups.setdefault((each.message, each.source), []).append(each)
            for (message, _), group in groups.items():
                table = _side_by_side(group)
                columns.setdefault(message, {}).update((f.name, f) for f in table.schema)
                shelf.put(message, table)
        taken: set[str] = set()
        for message, fields in columns.items():
            name = re.sub(r"[^\w-]", "_", message)
            while name.lower() in taken:  # some file systems ignore case
                name += "_"
            taken.add(name.lower())
            schema = pa.schema(fields.values())
            path = folder / f"{name}.{kind}"
            parts = (
                pa.concat_tables([schema.empty_table(), part], promote_options="default")
                for part in shelf.tables(message)
            )
            write_file(parts, schema, path, kind, _WIDE_PARQUET)


def write_file(tables: Iterable[Any], schema: Any, path: Path, kind: str, parquet: Any) -> None:
    """Arrow tables or record batches, as `kind`: parquet, csv or json."""
    with whole_or_absent(path) as draft:
        if kind != "parquet":
            from odolake_collector.query.formats import csv_chunks, json_chunks

            rows = max(_CELLS_AS_TEXT // max(len(schema), 1), 1)
            batches = (batch for table in tables for batch in pa.table(table).to_batches(rows))
            reader = pa.RecordBatchReader.from_batches(schema, batches)
            with draft.open("wb") as file:
                file.writelines(csv_chunks(reader) if kind == "csv" else json_chunks(reader))
            return
        # The writer releases the GIL, so the next table is decoded while this one is written.
        with pq.ParquetWriter(draft, schema, **parquet) as writer, ThreadPoolExecutor(1) as thread:
            writing: Future[None] = thread.submit(lambda: None)
            for table in tables:
                writing.result()
                writing = thread.submit(writer.write, table)
            writing.result()


@contextlib.contextmanager
def whole_or_absent(path: Path) -> Iterator[Path]:
    if path.is_dir():
        raise OdolakeError(f"{path} is a folder; name a file")
    if path.exists() and not path.is_file():  # such as /dev/stdout
        yield path
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _side_by_side(group: Sequence[Series]) -> Any:
    """A row for each frame, which `origin` numbers. A signal that a frame does not hold is null."""
    time_us = group[0].time_us
    values = [pa.array(each.value) for each in group]
    if any(each.origin is not group[0].origin for each in group):
        frames, first = np.unique(np.concatenate([s.origin for s in group]), return_index=True)
        time_us = np.concatenate([each.time_us for each in group])[first]
        for index, each in enumerate(group):
            position = np.full(len(frames), -1)
            position[frames.searchsorted(each.origin)] = np.arange(len(each))
            values[index] = values[index].take(pa.array(position, mask=position < 0))
    names = [f"{s.signal}_" if s.signal in ("source", "time") else s.signal for s in group]
    leading = [pa.repeat(group[0].source, len(time_us)), pa.array(time_us, TIME)]
    return pa.table(leading + values, ["source", "time", *names])
