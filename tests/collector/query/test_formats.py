import csv
import io
import json
import math

import duckdb
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from odolake_collector.query.formats import csv_chunks, json_chunks
from odolake_collector.query.terminal import table_chunks


def text_of(chunks, table):
    return b"".join(chunks(table.to_reader(max_chunksize=2))).decode()


def csv_of(table):
    return list(csv.reader(io.StringIO(text_of(csv_chunks, table), newline="")))


def json_of(table):
    return json.loads(text_of(json_chunks, table), parse_constant=pytest.fail)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.floats(), st.text()), max_size=5))
def test_values_come_back_exactly(rows):
    schema = pa.schema({"x": pa.float64(), "s": pa.string()})
    table = pa.Table.from_pylist([{"x": x, "s": s} for x, s in rows], schema)
    assert json_of(table) == [{"x": x if math.isfinite(x) else None, "s": s} for x, s in rows]
    header, *lines = csv_of(table)
    assert header == ["x", "s"]
    for (x, s), (number, text) in zip(rows, lines, strict=True):
        assert repr(float(number)) == repr(x)
        assert text in (s, f"'{s}")


@pytest.mark.parametrize("text", ["=1+1", "+1", "-A1", "@SUM(A1)", "\t=1", "\r1", " =1", "\uff1d1"])
def test_text_is_never_a_formula(text):
    columns = {text: [text, "a=b"], "coded": pa.array([text, "a=b"]).dictionary_encode()}
    assert csv_of(pa.table({**columns, "number": [-1.5, -2e-9]})) == [
        [f"'{text}", "coded", "number"],
        [f"'{text}", f"'{text}", "-1.5"],
        ["a=b", "a=b", "-2e-9"],
    ]


@pytest.mark.parametrize(
    ("sql", "in_json", "in_csv"),
    [
        ("TIMESTAMPTZ '2024-03-01 01:02:03.000004+01'", "2024-03-01T00:02:03.000004Z", None),
        ("TIMESTAMP '2024-03-01'", "2024-03-01T00:00:00.000000", None),
        ("TIMESTAMPTZ 'infinity'", None, ""),
        ("DATE '2024-03-01'", "2024-03-01", None),
        ("DATE 'infinity'", None, ""),
        ("TIME '01:02:03'", "01:02:03", None),
        ("INTERVAL '1 day 10 minutes 41.5 seconds'", "P1DT10M41.5S", None),
        ("INTERVAL '-90 seconds'", "PT-1M-30S", None),
        ("INTERVAL '0 seconds'", "PT0S", None),
        ("2::hugeint ** 0 + 0.1 + 0.2", 1.3, "1.3"),
        ("12345678901234567890123::hugeint", 12345678901234567890123, "12345678901234567890123"),
        ("-1.25", -1.25, "-1.25"),
        ("true", True, "true"),
        ("NULL", None, ""),
        ("'ab'::blob", "YWI=", None),
        ("{'a': [1, 'nan'::double]}", {"a": [1, None]}, '{"a":[1.0,null]}'),
    ],
)
def test_each_type(sql, in_json, in_csv):
    table = duckdb.connect().sql(f"SELECT {sql} AS x, 0 AS y").to_arrow_table()
    assert json_of(table) == [{"x": in_json, "y": 0}]
    assert csv_of(table)[1] == [in_json if in_csv is None else in_csv, "0"]
    assert len(text_of(table_chunks, table).splitlines()) == 4


def test_no_column_is_lost_to_its_name():
    table = pa.table([[1], [2], [3], [4]], names=["a", "a", "a_2", 'say "b"'])
    assert json_of(table) == [{"a": 1, "a_3": 2, "a_2": 3, 'say "b"': 4}]
    assert csv_of(table)[0] == table.column_names


def test_the_table_is_aligned_and_leaves_the_terminal_alone():
    table = pa.table({"name\a": ["a\x1b[2J\n", "東京", None], "km": [0.1 + 0.2, -1234.5, None]})
    assert text_of(table_chunks, table).splitlines() == [
        r"name\x07         km",
        r"----------  -------",
        r"a\x1b[2J\n      0.3",
        r"東京        -1234.5",
        r"NULL           NULL",
        r"(3 rows)",
    ]
    assert text_of(table_chunks, table.select(["km"])[:0]) == "km\n--\n(0 rows)\n"
