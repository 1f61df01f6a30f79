"""Real files, against their known answers and against other readers."""

import csv

import numpy as np
import pandas as pd
import pytest

from odolake_collector.importers.exports import open_export
from odolake_wire.errors import OdolakeError
from tests.collector.exports.reading import Read, Rows, us


def test_torque_drive(recordings):
    result = Read(recordings / "apps/torque/trackLog.csv")
    times = result.times("Latitude")
    assert (times[0], round((times[-1] - times[0]) / 60e6)) == (us("2016-03-29T13:58:18.846Z"), 44)
    north, east = (np.radians(result.values(signal)) for signal in ("Latitude", "Longitude"))
    distance_km = 6371 * np.hypot(np.diff(north), np.diff(east) * np.cos(north[1:])).sum()
    assert distance_km == pytest.approx(41.1, abs=0.05)
    assert max(result.values("Trip Distance")) == pytest.approx(39.7, abs=0.05)
    assert result.values("Engine Coolant Temperature")[0] == pytest.approx(55)
    assert not result.export.skipped


def test_car_scanner_keeps_every_row(recordings):
    paths = list(recordings.glob("apps/carscanner/*.csv"))
    assert len(paths) == 3
    for path in paths:
        result = Read(path, zone="Europe/Amsterdam")
        with path.open(encoding="utf-8-sig") as file:
            rows = list(csv.DictReader(file, delimiter=";"))
        speeds = [float(row["VALUE"]) for row in rows if row["PID"] == "Vehicle speed"]
        assert result.values("Vehicle speed") == speeds
        assert len(result.samples) == sum(np.isfinite(float(row["VALUE"])) for row in rows)


def test_vehicle_energy_dataset_car_by_car(recordings):
    path = recordings / "apps/ved/ved_sample.csv"
    opened, truth = open_export(path), pd.read_csv(path)
    assert (opened.vehicle_column, len(opened.vehicles)) == ("VehId", 10)
    trips = set()
    for vehicle, export in opened.by_vehicle():
        result, rows = Rows(export), truth[truth.VehId == int(vehicle)]
        expected = us("2017-11-01") + (rows.DayNum - 1) * 86_400e6 + rows["Timestamp(ms)"] * 1000
        assert np.abs(result.times("Vehicle Speed") - expected).max() <= 500
        assert result.values("Vehicle Speed") == rows["Vehicle Speed[km/h]"].tolist()
        trips.update(result.values("Trip"))
    assert len(trips) == 18


def test_comma_truth_files(recordings):
    paths = list(recordings.glob("can/comma2k19/truth_*.csv"))
    assert len(paths) == 4
    for path in paths:
        truth = pd.read_csv(path)
        assert len(Read(path).samples) == truth.size - len(truth)
    wheel = Read(recordings / "can/comma2k19/truth_wheel_speed.csv")
    hours = np.array(wheel.times("fl")) / 3.6e9
    assert np.trapezoid(wheel.values("fl"), hours) == pytest.approx(1.00, abs=0.01)


def test_canedge_lake_gives_the_first_drive_of_the_day(recordings):
    files = {path: Read(path) for path in sorted(recordings.glob("canedge/lake/**/*.parquet"))}
    assert len(files) == 9
    drive = [read for path, read in files.items() if "164_" in path.name and "Speed" in read.units]
    seconds = np.concatenate([read.times("Speed") for read in drive]) / 1e6
    speeds = np.concatenate([read.values("Speed") for read in drive])
    assert np.trapezoid(speeds, seconds) / 1000 == pytest.approx(11.52, abs=0.02)


def test_every_track_reads_or_holds_no_timed_data(recordings):
    refused = set()
    for path in recordings.glob("gps/*/*"):
        if path.name != "LICENSE.txt":
            try:
                assert min(Read(path).times("Latitude")) > us("2000-01-01"), path.name
            except OdolakeError as error:
                assert "no timed data" in str(error)
                refused.add(path.name)
    assert refused == {"route.gpx"}
