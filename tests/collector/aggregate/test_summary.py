import json
import re
import subprocess
import sys
import time

import numpy as np
import pytest
from click.testing import CliRunner

from odolake_collector.aggregate.settings.configure import configure
from odolake_collector.cli import main
from odolake_collector.lake.specs import TABLES
from odolake_wire.errors import OdolakeError
from tests.collector.aggregate.lakes import S, at, cut, drive, seconds, series, summary_config, us
from tests.parts import ROOT


def trips_of(rows):
    return sorted({(us(row["TripStart"]), us(row["TripEnd"])) for row in rows})


def test_gaps_split_trips_short_ones_go_and_midnight_does_not_matter(lake):
    times = ["05 23:50", "06 00:00", "06 00:10:01", "06 00:11:01", "06 08:00", "06 08:00:59"]
    data = [series("CAR.Speed", list(map(at, times)), [1, 2, 3, 5, 8, 9])]
    lake.add(data), lake.add(data)
    lake.configure(summary_config(functions=["sum"]))
    rows = lake.fresh("tripsummary")
    assert trips_of(rows) == [(at(times[0]), at(times[1])), (at(times[2]), at(times[3]))]
    assert [(row["SignalValue"], row["SignalCount"], row["Duration"]) for row in rows] == [
        (3, 2, 600),
        (8, 2, 60),
    ]
    assert rows[0]["TripID"] == "vrac_20240305T235000.000000"


def test_a_trip_that_began_in_the_period_is_kept_whole(lake):
    period = {"mode": "specific_period", "start_date": "2024-03-05", "end_date": "2024-03-05"}
    times = at("05 22:00") + np.arange(50 * 12 + 1) * 300 * S
    data = [series("CAR.Speed", times, 1), *drive(at("04 23:55")), *drive(at("09 08:00"))]
    lake.add(cut(data, 0, at("07 12:00")))
    lake.configure(summary_config(**period))
    lake.run()
    lake.add(cut(data, at("07 12:00"), at("20 00:00")))
    assert trips_of(lake.fresh("tripsummary")) == [(at("05 22:00"), at("08 00:00"))]


def test_previous_day_moves_on_with_the_clock(lake, monkeypatch):
    lake.add(drive(at("05 08:00")) + drive(at("06 08:00")))
    lake.configure(summary_config(mode="previous_day", start_date="", end_date=""))
    for today in (6, 7):
        monkeypatch.setattr(time, "time_ns", lambda day=today: at(f"0{day} 12:00") * 1000)
        assert {row["TripStart"].day for row in lake.fresh("tripsummary")} == {today - 1}


def test_clusters_choose_devices_and_a_prefix_chooses_the_bus(lake):
    times = seconds(at("05 08:00"), 100)
    for device in ("car", "van"):
        lake.add([series("CAR.Speed", times, int(bus), bus) for bus in "12"], device)
    config = summary_config(functions=["avg"], message="CAN2_CAR")
    config["device_clusters"] = [{"devices": ["van"], "cluster": "cars"}]
    lake.configure(config)
    rows = lake.fresh("tripsummary")
    assert [(r["DeviceID"], r["Message"], r["SignalValue"], r["SignalCount"]) for r in rows] == [
        ("vnav", "CAN2_CAR", 2, 100)
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"median"', '"mean"', r"cluster_details\[0\].details.aggregations\[0\].*'mean'; use min"),
        ('"trip_gap_min"', '"trip_gap"', "config.trip.trip_gap`; did you mean `trip_gap_min`"),
        ('"specific_period"', '"period"', "config.date.*specific_period or previous_day"),
        ("2024-03-31", "31.3.2024", "config.date.*YYYY-MM-DD"),
        ("2024-03-31", "2024-02-01", "config.date.*swap"),
        ('"clusters": ["cars"]', '"clusters": ["car"]', r"cluster_details\[0\].clusters.*: cars"),
        ('"devices": []', '"devices": ["cat"]', r"devices\[0\].*nearest names are car"),
        ('"Speed"', '"Sped"', r"aggregations\[0\]`: no signal CAR.Sped.*nearest names are Speed"),
        ('"CAR"', '"CARS"', "trip_identifier.message`: no message CARS.*nearest names are CAR"),
    ],
)
def test_a_wrong_file_gets_its_path_and_remedy_and_changes_nothing(lake, old, new, message):
    lake.add(drive(at("05 08:00"), 2))
    with pytest.raises(OdolakeError, match=message):
        lake.configure(json.loads(json.dumps(summary_config()).replace(old, new)))
    assert not lake.home.vault.documents("acme").entries("aggregate")


def test_the_commands(lake, tmp_path):
    environment = {"ODOLAKE_HOME": str(lake.home.folder)}
    code = (
        "import atexit, sys; from odolake_collector.cli import run\n"
        "slow = {'pandas', 'duckdb', 'cantools', 'boto3'}\n"
        "atexit.register(lambda: print(*slow & set(sys.modules), end=''))\n"
        "run()"
    )

    def odolake(*arguments):
        return CliRunner().invoke(main, list(map(str, arguments)), env=environment)

    lake.add(drive(at("05 08:00")) + drive(at("06 08:00")))
    config = tmp_path / "aggregations.json"
    config.write_text(json.dumps(summary_config()), "utf-16")  # as PowerShell saves it
    command = [sys.executable, "-c", code, "aggregate", "acme", "--config", config]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.stdout.split()[:3] == ["tripsummary", "4", "rows"], done.stderr
    assert done.stdout.endswith("rows\n"), "the command imported a slow library"
    odolake("cells", "acme", "--resolution", 5, "-o", tmp_path / "cells.geojson")
    features = json.loads((tmp_path / "cells.geojson").read_text())["features"]
    assert {(f["properties"]["vehicles"], f["properties"]["trips"]) for f in features} == {(1, 2)}
    (ring,) = features[0]["geometry"]["coordinates"]
    assert (ring[0], round(ring[0][0]), round(ring[0][1])) == (ring[-1], 11, 48)
    assert odolake("aggregate", "acme", "--forget", "config").exit_code == 0
    assert lake.rows("tripsummary") == []


def test_the_manual_has_every_column_and_its_examples_load(lake, tmp_path):
    sections = (ROOT / "docs/tables.md").read_text().split("\n## ")
    for spec in TABLES:
        (section,) = (text for text in sections if text.startswith(f"{spec.name}\n"))
        assert [name for name in spec.schema.names if f"`{name}`" not in section] == []
    manual = (ROOT / "docs/aggregation.md").read_text()
    examples = re.findall(r"```(?:json|toml)\n(.*?)```", manual, re.DOTALL)
    paths = [tmp_path / name for name in ("summary", "rules", "places")]
    for path, text in zip(paths, examples, strict=True):
        path.write_text(text)
    configure(lake.home, lake.tenant, *paths)
    assert len(lake.home.vault.documents("acme").entries("aggregate")) == 3
