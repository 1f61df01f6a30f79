"""Runs one query in a DuckDB of its own, which can reach nothing but the tenant's tables."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from typing import Any

import duckdb
import pyarrow as pa

from odolake_collector.home import Home
from odolake_collector.lake.specs import TABLES
from odolake_collector.lake.table import Table, TableSpec
from odolake_collector.query import QueryError
from odolake_collector.query.files import PROTOCOL, SnapshotFiles, SweptError
from odolake_collector.query.pruning import Scan, find_scans

_BATCH_ROWS = 65_536
_ATTEMPTS = 5
_S3_THREADS = 16  # they wait for replies more than they work


def run_query(home: Home, tenant: str, sql: str, scratch: str | None) -> Any:
    found = home.vault.tenant(tenant)
    tables = {spec.name: home.table(found, spec) for spec in TABLES}
    for _ in range(_ATTEMPTS - 1):
        with contextlib.suppress(SweptError):
            return _started(tables, sql, scratch)
    return _started(tables, sql, scratch)


def _started(tables: dict[str, Table], sql: str, scratch: str | None) -> Any:
    answer = _answer(tables, sql, scratch)
    return pa.RecordBatchReader.from_batches(next(answer), answer)


def _answer(tables: dict[str, Table], sql: str, scratch: str | None) -> Iterator[Any]:
    """Yields the schema once the first batch is ready, and then the batches."""
    files = SnapshotFiles()
    with (
        tempfile.TemporaryDirectory(prefix="odolake-sql-", dir=scratch) as spill,
        contextlib.closing(_connect(files, spill)) as connection,
        _explained(files, tables),
    ):
        sql = _one_query(connection, sql)
        connection.execute("BEGIN")  # so that planning and running agree on now()
        _attach(connection, files, tables, sql)
        connection.execute("SET lock_configuration = true")
        with connection.sql(sql).to_arrow_reader(_BATCH_ROWS) as reader:
            first = next(reader, None)
            yield reader.schema
            if first is not None:
                yield first
                yield from reader


def _connect(files: SnapshotFiles, spill: str) -> Any:
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "allow_persistent_secrets": False,
            "enable_external_file_cache": False,  # it would keep all that a long scan has read
            "temp_directory": spill,
        }
    )
    connection.register_filesystem(files)
    connection.execute(
        "SET TimeZone = 'UTC'; SET Calendar = 'gregorian'; SET enable_progress_bar = false;"
        " SET python_enable_replacements = false;"
        f" SET allowed_directories = ['{PROTOCOL}://']; SET enable_external_access = false"
    )
    return connection


def _one_query(connection: Any, sql: str) -> str:
    statements = connection.extract_statements(sql)
    if len(statements) != 1:
        raise QueryError(f"give one query, not {len(statements)}")
    text: str = statements[0].query
    if statements[0].type != duckdb.StatementType.SELECT:
        try:  # a PIVOT has a type of its own, but only a query can stand in brackets
            connection.extract_statements(f"FROM ({text.rstrip().rstrip(';')}\n)")
        except duckdb.ParserException:
            raise QueryError("a query can only read; start it with SELECT, FROM or WITH") from None
    return text


def _attach(connection: Any, files: SnapshotFiles, tables: dict[str, Table], sql: str) -> None:
    """Every table starts empty. Those that the query scans become views of the files it needs."""
    _create_empty(connection, [table.spec for table in tables.values()])
    scans = find_scans(connection, sql)
    if scans is None:
        scans = [Scan(word, {}) for word in set(re.findall(r"\w+", sql.lower()))]
    for name, table in tables.items():
        own = [scan for scan in scans if scan.table == name]
        if not own or not (snapshot := table.find_snapshot()):
            continue
        needed = [f for f in snapshot.files() if any(scan.needs(table.spec, f) for scan in own)]
        if not needed:
            continue
        if "://" in table.store.url:
            connection.execute(f"SET threads = {max(_S3_THREADS, os.cpu_count() or 1)}")
        needed.sort(key=lambda file: file.first_us or 0)
        connection.execute(_view(table.spec, files.add(table, needed)))


def _create_empty(connection: Any, specs: list[TableSpec]) -> None:
    kinds = list({kind for spec in specs for kind in spec.schema.types})
    nothing = pa.RecordBatchReader.from_batches(pa.schema((str(k), k) for k in kinds), [])
    # As a bare stream, because DuckDB reads pyarrow's own objects by way of pandas.
    in_sql = dict(
        zip(kinds, connection.from_arrow(nothing.__arrow_c_stream__()).types, strict=True)
    )
    for spec in specs:
        columns = ", ".join(f'"{field.name}" {in_sql[field.type]}' for field in spec.schema)
        connection.execute(f'CREATE TABLE "{spec.name}" ({columns})')


def _view(spec: TableSpec, urls: list[str]) -> str:
    columns = ", ".join(f'"{column}"' for column in spec.schema.names)
    listed = ", ".join("'" + url.replace("'", "''") + "'" for url in urls)
    dated = "hive_types = {'date': DATE}" if spec.partitions else "hive_partitioning = false"
    return (
        f'DROP TABLE "{spec.name}";'
        f' CREATE VIEW "{spec.name}" AS SELECT {columns} FROM read_parquet([{listed}], {dated})'
    )


@contextlib.contextmanager
def _explained(files: SnapshotFiles, tables: dict[str, Table]) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, pa.ArrowException, OSError) as error:  # the last two, once it streams
        if files.failure:
            raise files.failure from error
        message = str(error).strip()
        if message.startswith("Permission Error"):
            message = f"a query can read only its tenant's tables: {', '.join(tables)}"
        elif missing := re.match(r"Catalog Error: Table with name (.*) does not exist", message):
            message = f"there is no table {missing[1]}; the tables are {', '.join(tables)}"
        raise QueryError(message) from error
