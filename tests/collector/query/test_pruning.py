import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from odolake_collector.lake.table import Table
from tests.collector.query.lakes import fill, name_of, new_home, rows_of, signals_of, watch_reads

HOURS = (0, 1, 23, 24, 25, 48)  # from 2024-03-01 00:00


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    home = new_home(tmp_path_factory.mktemp("home"))
    files, rows = fill(signals_of(home), HOURS)
    oracle = duckdb.connect()
    oracle.execute("SET TimeZone = 'UTC'")
    oracle.from_arrow(rows).create("signals")
    return home, files, oracle


def test_only_the_needed_files_and_row_groups_are_read(tmp_path, storage_url, monkeypatch):
    home = new_home(tmp_path / "home", storage_url)
    files, _ = fill(signals_of(home), (0, 1, 24), count=40_000)
    reads = watch_reads(monkeypatch)

    def read_by(where, count):
        reads.clear()
        both = "max(value) < 1 AND max(epoch_us(time) % 7) = 6"
        assert rows_of(home, f"SELECT count(*), {both} FROM signals WHERE {where}") == [
            (count, True)
        ]
        return {h: reads[name_of(f)] / f.size for h, f in files.items() if name_of(f) in reads}

    assert read_by("date = '2024-03-01'", 320_000).keys() == {0, 1}
    assert read_by("time > '2024-03-01 01:00' AND time < '2024-03-02'", 159_996).keys() == {1}
    assert read_by("date = '2024-03-02'", 160_000)[24] > 0.9
    one_series = read_by("date = '2024-03-02' AND vehicle = 'vb' AND signal = 'Rpm'", 40_000)
    assert one_series.keys() == {24}
    assert 0.2 < one_series[24] < 0.45  # one row group of four, and the footer


@pytest.mark.parametrize(
    ("sql", "hours"),
    [
        ("FROM signals WHERE date IN ('2024-03-01', '2024-03-03')", {0, 1, 23, 48}),
        ("FROM signals WHERE date = DATE '2024-03-04' - 1", {48}),
        # The log's bounds are widened to the millisecond, so hour 23 touches the next day.
        ("FROM signals WHERE date_trunc('day', time) = '2024-03-02'", {23, 24, 25}),
        ("FROM signals WHERE time::date >= '2024-03-04'", {48}),
        ("FROM signals WHERE time BETWEEN '2024-03-01 23:30' AND '2024-03-02 00:30'", {23, 24}),
        ("FROM signals WHERE time > '2024-03-02 03:30:00+02:00'", {25, 48}),
        ("FROM signals WHERE time < TIMESTAMP '2024-03-01 00:30'", {0}),
        ("FROM signals WHERE time > now() - INTERVAL 1 HOUR", set()),
        ("WITH s AS (SELECT time t, value FROM signals) FROM s WHERE t > '2024-03-03'", {48}),
        (
            "FROM signals a JOIN signals b USING (vehicle, signal)"
            " WHERE a.date = '2024-03-03' AND b.time < '2024-03-01 00:30'",
            {0, 48},
        ),
        ("FROM signals WHERE date = '2024-03-03' OR value < 0.5", set(HOURS)),
    ],
)
def test_filters_rule_out_files(lake, monkeypatch, sql, hours):
    home, files, oracle = lake
    reads = watch_reads(monkeypatch)
    counting = f"SELECT count(*), min(value) FROM ({sql})"
    assert rows_of(home, counting) == oracle.sql(counting).fetchall()
    read = {hour for hour, file in files.items() if name_of(file) in reads}
    assert read == hours


DAYS = st.sampled_from(["'2024-02-29'", "'2024-03-01'", "'2024-03-02'", "DATE '2024-03-03'"])
TIMES = DAYS | st.sampled_from(
    ["'2024-03-01 00:59:59.999999'", "'2024-03-01 01:00'", "TIMESTAMP '2024-03-02 00:20'", "NULL"]
)
SIGNS = st.sampled_from(["=", "<", "<=", ">", ">=", "<>", "IS DISTINCT FROM"])
CONDITIONS = st.recursive(
    st.builds("time {} {}".format, SIGNS, TIMES)
    | st.builds("{} {} {}".format, st.sampled_from(["date", "time::date"]), SIGNS, DAYS)
    | st.builds("time IN ({}, {})".format, TIMES, TIMES)
    | st.just("value < 0.5"),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from(["AND", "OR"]), inner)
        | st.builds("NOT ({})".format, inner)
    ),
    max_leaves=4,
)
SHAPES = st.sampled_from(
    [
        "FROM signals WHERE {}",
        "FROM (FROM signals ORDER BY time, value LIMIT 70) WHERE {}",
        "FROM (SELECT time + to_days(1) AS time, date - 1 AS date, value FROM signals) WHERE {}",
        "FROM (SELECT *, count(*) OVER () AS n FROM signals) WHERE {} AND n = 240",
        "WITH s AS (FROM signals) FROM s WHERE {} UNION ALL FROM s WHERE date = '2024-03-03'",
        "FROM signals WHERE value > (SELECT median(value) FROM signals WHERE {})",
        "FROM signals a WHERE NOT EXISTS (FROM signals b WHERE b.value = a.value AND {})",
    ]
)


@settings(max_examples=30)
@given(SHAPES, CONDITIONS)
def test_pruning_never_changes_an_answer(lake, shape, condition):
    home, _, oracle = lake
    sql = f"SELECT value FROM ({shape.format(condition)}) ORDER BY value"
    assert rows_of(home, sql) == oracle.sql(sql).fetchall()


def test_only_scanned_tables_are_opened_and_each_once(lake, monkeypatch):
    opened, find = [], Table.find_snapshot
    monkeypatch.setattr(Table, "find_snapshot", lambda t: opened.append(t.spec.name) or find(t))
    rows_of(lake[0], "SELECT count(*) AS trips FROM signals a, signals b WHERE a.source > 'cells'")
    assert opened == ["signals"]
