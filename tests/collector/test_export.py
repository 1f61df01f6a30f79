import csv
import json

import pyarrow.parquet as pq
import pytest

from odolake_collector.storage import open_store
from odolake_wire.batch import Batch
from odolake_wire.frames import Frames
from odolake_wire.samples import Name, Sample, Samples
from tests.collector.harness import T0, counting, drive, stored_bytes


@pytest.fixture
def driven(fleet):
    fleet.add("van-two")
    fleet.collect(
        fleet.sealed(Batch(Frames.of(drive(T0)), vin="A" * 17)),
        fleet.sealed(counting(0), 0, "van-two"),
    )
    fleet.run("aggregate", "acme")
    return fleet


def test_the_right_of_access(driven, tmp_path):
    driven.run("export", "acme", "--device", "van-one", "-o", tmp_path / "mine")
    signals = pq.read_table(tmp_path / "mine/signals.parquet")
    assert (signals.num_rows, set(signals["vehicle"].to_pylist())) == (360, {driven.pseudonym()})
    assert pq.read_table(tmp_path / "mine/trips.parquet").num_rows == 1
    assert (
        json.loads((tmp_path / "mine/vehicle.json").read_text())["vehicles"][0]["vin"] == "A" * 17
    )
    assert not (tmp_path / "mine/cells.parquet").exists()
    assert "exported" in driven.run("audit", "acme", "--device", "van-one")


def test_a_period_of_a_table_wide_as_json(driven, tmp_path):
    period = "--from", "2023-11-14T22:13:21Z", "--to", "2023-11-14T22:13:23Z"
    mine = "--vehicle", driven.pseudonym()
    driven.run(
        "export", "acme", "--table", "signals", *mine, *period, "--wide", "-o", tmp_path / "w.json"
    )
    rows = json.loads((tmp_path / "w.json").read_text())
    assert [(row["time"][11:19], row["Motion.VehicleSpeed"]) for row in rows] == [
        ("22:13:21", 36),
        ("22:13:22", 36),
    ]
    assert "Place.Latitude" in rows[0]
    for day, expected in (("14", True), ("15", False)):
        out = tmp_path / "cells.json"
        driven.run("export", "acme", "--table", "cells", "--from", f"2023-11-{day}", "-o", out)
        assert bool(json.loads(out.read_text())) == expected


def test_text_in_csv_never_becomes_a_formula(fleet, tmp_path):
    fleet.collect(fleet.sealed(Batch(samples=Samples.of([Sample(T0, Name("a", "b", "=1+1"), -2)]))))
    fleet.run("export", "acme", "--table", "signals", "-o", tmp_path / "out.csv")
    [row] = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert (row["signal"], row["value"]) == ("'=1+1", "-2")


def test_into_the_tenants_storage_without_names(any_fleet):
    any_fleet.collect(any_fleet.sealed(counting(0, vin="A" * 17)))
    url = any_fleet.run("export", "acme", "--device", "van-one").split()[-1]
    exported = stored_bytes(open_store(url))
    assert any_fleet.pseudonym().encode() in exported
    assert b"van-one" not in exported and b"A" * 17 not in exported


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "say what to export"),
        (["--table", "x; drop"], "the tables are signals"),
        (["--vehicle", "v' or '1"], "has no vehicle"),
        (["--table", "cells", "--device", "van-one"], "no rows of single vehicles"),
    ],
)
def test_mistakes(fleet, options, message):
    assert message in fleet.run("export", "acme", *options, fails=True)
