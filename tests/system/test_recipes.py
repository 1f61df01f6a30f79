"""The README's commands and the recipes, run as they are written."""

import csv
import json
import re
import subprocess

import pytest

from tests.parts import MOSQUITTO, ROOT
from tests.system.pages import README, blocks, served

TARGETS, FIRST_DATA = blocks(README, "sh")
ONE_CAR, RECORDINGS, FLEET = blocks(ROOT / "docs/recipes.md", "sh")
slow = pytest.mark.timeout(700)


def truth_of(job):
    return json.loads((job.folder / "truth.json").read_text())


def test_the_readmes_first_steps_give_the_trips_that_were_driven():
    with served(FIRST_DATA, "acme") as job:
        driven = sorted(trip["distance_km"] for trip in truth_of(job)["trips"])
        found = sorted(trip["distance_km"] for trip in job.get("trips"))
        assert found == pytest.approx(driven, rel=0.01)
        assert re.search(r"distance_km.*\d{4}-\d\d-\d\d", job.output, re.DOTALL)


def test_ci_runs_the_readmes_make_targets():
    ours = {"make demo"}  # by the test below
    in_ci = set((ROOT / ".ci/run").read_text().splitlines())
    assert {line.partition("#")[0].strip() for line in TARGETS.splitlines()} <= in_ci | ours


@pytest.mark.field
@slow
def test_make_demo(tmp_path):
    # Elsewhere, so that it leaves no home in the checkout; and it installs nothing anew.
    (tmp_path / ".venv").symlink_to(ROOT / ".venv")
    make = ["make", "--file", ROOT / "Makefile", "--assume-old", ".venv/installed", "demo"]
    result = subprocess.run(make, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "Nothing was lost or doubled" in result.stdout


@pytest.mark.field
@slow
def test_one_car_gives_its_exact_route():
    with served(ONE_CAR, "me") as job:
        [route] = job.get("track?format=geojson")["features"]
        assert len(set(map(tuple, route["geometry"]["coordinates"]))) > 20  # coarse has one or two
        assert job.get("signals?signal=EngineSpeed&limit=1")


def test_recordings_give_trip_summaries():
    with served(RECORDINGS, "lab") as job:
        rows = csv.DictReader((job.folder / "summary.csv").read_text("utf-8-sig").splitlines())
        tops = sorted(float(row["SignalValue"]) for row in rows if row["Aggregation"] == "max")
        driven = sorted(trip["top_speed_kmh"] for trip in truth_of(job)["trips"])
        assert tops == pytest.approx(driven, abs=0.1)


@pytest.mark.field
@pytest.mark.skipif(not MOSQUITTO, reason="mosquitto is not installed")
@slow
def test_a_fleet_keeps_one_van_and_erases_the_other():
    with served(FLEET, "acme") as job:
        assert len(list(job.folder.glob("gateways/van-*/device.pem"))) == 100
        assert {row["device"] for row in job.get("signals?signal=Odometer")} == {"van-2"}
        assert re.search(r'"action": "erased".*"values": [1-9]', job.output)
