import datetime as dt
import json
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from click.testing import CliRunner
from pyarrow.fs import LocalFileSystem

from odolake_collector.aggregate.tables import CELLS
from odolake_collector.cli import main
from odolake_collector.lake.catalog import CATALOG
from odolake_collector.lake.table import Snapshot
from odolake_collector.query import QueryError, engine, query
from odolake_collector.query.files import SnapshotFiles, _Reader
from odolake_collector.storage import StorageError
from odolake_wire.errors import OdolakeError
from tests.collector.query.lakes import fill, new_home, rows_of, signals_of, upload_hour
from tests.parts import BIN, ROOT, wait_until

MANUAL = (ROOT / "docs" / "sql.md").read_text()


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home") / "it's [odd] *" / "signal=x"
    home = new_home(folder, tenants=("acme", "other", "new"))
    fill(signals_of(home), (0, 24))
    fill(signals_of(home, "other"), (5,))
    return home


def run(home, *arguments, **options):
    environment = {**os.environ, "ODOLAKE_HOME": str(home.folder), "TZ": "Asia/Tokyo"}
    return subprocess.run(arguments, env=environment, capture_output=True, text=True, **options)


def invoke(home, *arguments, **options):
    environment = {"ODOLAKE_HOME": str(home.folder)}
    return CliRunner().invoke(main, ["sql", "acme", *arguments], env=environment, **options)


def test_each_tenant_sees_its_own_rows(home):
    sql = "SELECT count(*), min(signal) FROM signals;"
    assert rows_of(home, sql) == [(80, "Rpm")]
    assert rows_of(home, sql, "other") == [(40, "Rpm")]
    with pytest.raises(OdolakeError, match="no tenant nobody"):
        query(home, "nobody", sql)


def test_tables_without_a_commit_are_empty_and_stay_uncreated(home):
    specs = engine.TABLES
    assert {"signals", "track", "trips", "cells"} <= {spec.name for spec in specs}
    assert rows_of(home, "SHOW TABLES", "new") == sorted((spec.name,) for spec in specs)
    for spec in specs:
        answer = query(home, "new", f"FROM {spec.name}").read_all()
        assert (answer.num_rows, answer.column_names) == (0, spec.schema.names)
    assert not (home.folder / "lake" / "new").exists()


def test_a_query_whose_plan_duckdb_cannot_show(home):
    sql = "SELECT count(*) FROM signals WHERE bit_count(length(source)::bit & 4::bigint::bit) = 1"
    assert rows_of(home, sql) == [(80,)]


def test_pivot_describe_and_summarize(home):
    pivot = "PIVOT signals ON signal USING count(*) GROUP BY vehicle ORDER BY vehicle; "
    assert rows_of(home, pivot) == [("va", 20, 20), ("vb", 20, 20)]
    assert ("time", "TIMESTAMP WITH TIME ZONE") in [
        r[:2] for r in rows_of(home, "DESCRIBE signals")
    ]
    assert rows_of(home, "SELECT DISTINCT count FROM (SUMMARIZE signals)") == [(80,)]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELEC 1", "syntax error"),
        ("SELECT valu FROM signals", '"valu" not found'),
        ("FROM tripz", "no table tripz; the tables are signals, "),
        ("SELECT signal::int FROM signals", "Could not convert"),
        (" -- nothing", "one query, not 0"),
        ("SELECT 1; SELECT 2", "one query, not 2"),
        ("DELETE FROM signals", "can only read"),
        ("COPY signals TO '{home}/copy.csv'", "can only read"),
        ("COPY (PIVOT signals ON signal) TO '{home}/copy.csv'", "can only read"),
        ("SET enable_external_access = true", "can only read"),
        ("FROM read_text('{home}/vault/tenants/acme/tenant.json')", "only its tenant's tables"),
        ("FROM '{home}/lake/other/signals/*/*.parquet'", "only its tenant's tables"),
        ("FROM 'lake://../other/signals/*/*.parquet'", "No files found|only its tenant's"),
    ],
)
def test_a_wrong_query_gets_one_message_and_changes_nothing(home, sql, message):
    before = sorted(home.folder.rglob("*"))
    with pytest.raises(QueryError, match=message) as caught:
        rows_of(home, sql.format(home=str(home.folder).replace("'", "''")))
    assert "Traceback" not in str(caught.value)
    assert sorted(home.folder.rglob("*")) == before


def test_extensions_are_never_downloaded(home):
    sql = "SELECT DISTINCT value FROM duckdb_settings() WHERE name LIKE 'auto%known_extensions'"
    assert rows_of(home, sql) == [("false",)]


def test_rows_are_computed_as_they_are_read(home):
    late = "SELECT if(range < 9e6, range, error('late')) FROM range(10_000_000)"
    reader = query(home, "acme", late)
    assert 0 < reader.read_next_batch().num_rows < 100_000
    with pytest.raises(QueryError, match="late"):
        reader.read_all()


def test_a_sweep_after_the_snapshot_is_retried(tmp_path, storage_url, monkeypatch):
    home = new_home(tmp_path / "home", storage_url)
    table = signals_of(home)
    files, _ = fill(table, (0, 1))
    listed, versions = Snapshot.files, []

    def then_compact_and_sweep(snapshot):
        versions.append(snapshot.version)
        if len(versions) == 1:
            table.snapshot().commit([upload_hour(table, 1, 10)[0]], [files[1]], data_change=False)
            table.store.delete([files[1].path])
        return listed(snapshot)

    monkeypatch.setattr(Snapshot, "files", then_compact_and_sweep)
    assert rows_of(home, "SELECT count(value) FROM signals") == [(80,)]
    assert versions == [1, 2]

    table.store.delete([files[0].path])
    with pytest.raises(StorageError, match=files[0].path):
        rows_of(home, "SELECT count(value) FROM signals")


def test_the_command_prints_utc_in_any_zone_and_loads_no_slow_library(home):
    sql = "SELECT min(time) t, min(date) d, min(signal) s FROM signals WHERE time >= '2024-03-02'"
    command = sys.executable, "-X", "importtime", BIN / "odolake", "sql", "acme", sql, "--format"
    done = run(home, *command, "json")
    loaded = set(re.findall(r"\| +(\S+)", done.stderr))
    assert "pyarrow.lib" in loaded
    assert not loaded & {
        "pandas.core",
        "boto3",
        "h3",
        "cantools",
        "odolake_collector.aggregate.run",
    }
    others = (invoke(home, sql, "--format", name).stdout for name in ("csv", "table"))
    as_json, *rest = "".join([done.stdout, *others]).splitlines()
    assert json.loads(as_json) == [
        {"t": "2024-03-02T00:00:00.000000Z", "d": "2024-03-02", "s": "Rpm"}
    ]
    assert rest == [
        "t,d,s",
        '"2024-03-02T00:00:00.000000Z",2024-03-02,"Rpm"',
        "t                    d           s",
        "-------------------  ----------  ---",
        "2024-03-02 00:00:00  2024-03-02  Rpm",
        "(1 row)",
    ]


def test_the_command_fails_with_one_message(home):
    done = invoke(home, "FROM tripz")
    assert (done.exit_code, done.stdout) == (1, "")
    assert done.stderr.startswith("Error: there is no table tripz")
    assert done.stderr.count("\n") == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_saved_query_keeps_its_letters_or_is_refused(home, encoding):
    saved = "SELECT 'München' AS place\r\n".encode(encoding)
    done = invoke(home, "-", "--format", "csv", input=saved)
    assert ("save it as UTF-8" if encoding == "cp1252" else '"München"') in done.output


def test_the_command_ends_quietly_when_its_reader_leaves(home):
    endless = "FROM signals, range(10_000_000_000)"
    done = run(
        home, "sh", "-c", '"$0" sql acme "$1" --format csv | head -2', BIN / "odolake", endless
    )
    assert (len(done.stdout.splitlines()), done.stderr) == (2, "")


def test_threads_that_share_a_file_each_read_from_their_own_place(tmp_path):
    (tmp_path / "file").write_bytes(b"0123456789")
    reader = _Reader(SnapshotFiles(), LocalFileSystem(), str(tmp_path / "file"))
    reader.seek(2)
    with ThreadPoolExecutor(1) as other:
        other.submit(reader.seek, 7).result()
        assert (reader.read(2), other.submit(reader.read, 2).result()) == (b"23", b"78")
    reader.close()


def test_a_derived_table_and_the_catalog_keep_their_types(tmp_path):
    home = new_home(tmp_path)
    day, tenant = dt.date(2024, 3, 1), home.vault.tenant("acme")
    rows = [
        (CELLS, {"cell": "8819690823fffff", "vehicles": 3, "avg_speed_kmh": None, "date": day}),
        (CATALOG, {"signal": "Gear", "value_names": [(0.0, "Neutral")]}),
    ]
    for spec, row in rows:
        table = home.table(tenant, spec)
        content = pa.Table.from_pylist([row], spec.schema)
        table.snapshot().commit([table.upload(content, row.get("date"))])
        answer = query(home, "acme", f"FROM {spec.name}").read_all()
        assert answer.to_pylist() == content.to_pylist()


def test_ctrl_c_ends_a_long_query_quietly_and_leaves_no_files(home, tmp_path, spawn):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    endless = "SELECT sum(value * range) FROM signals, range(1_000_000_000_000)"
    environment = {"ODOLAKE_HOME": str(home.folder), "TMPDIR": str(scratch)}
    command = spawn("odolake", "sql", "acme", endless, env=environment)
    wait_until(lambda: list(scratch.glob("*/*")), "the query to start")
    assert command.stop(signal.SIGINT) == -signal.SIGINT
    assert (command.output, list(scratch.iterdir())) == ("", [])


@pytest.mark.parametrize("sql", re.findall(r"```sql\n(.*?)```", MANUAL, re.DOTALL))
def test_the_manuals_examples_run(home, sql):
    assert len(query(home, "acme", sql).read_all().column_names) > 1
