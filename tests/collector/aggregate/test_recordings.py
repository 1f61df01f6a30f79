"""Public recordings and simulated vehicles, taken in by the real commands."""

import pandas as pd
import pytest
from click.testing import CliRunner

from odolake_collector.cli import main
from odolake_collector.home import Home
from odolake_sim.vehicle import DBC_PATH, can_frames, simulate, write_candump
from tests.collector.aggregate.lakes import S, at, rows_of, us

DEVICE = "3BA199E2"


@pytest.fixture
def odolake(tmp_path):
    def run(*arguments):
        environment = {"ODOLAKE_HOME": str(tmp_path / "home")}
        result = CliRunner().invoke(
            main, list(map(str, arguments)), env=environment, catch_exceptions=False
        )
        assert result.exit_code == 0, result.output
        return result.output

    run.rows = lambda name: rows_of(Home.open(tmp_path / "home"), "acme", name)
    return run


def import_mf4(odolake, recordings):
    files = sorted((recordings / "can/css_mf4").glob("car_obd2_gnss_*.MF4"))
    (dbc,) = (recordings / "dbc/css").rglob("canmod-gps.dbc")
    odolake("device", "add", "acme", DEVICE, "--dbc", f"2={dbc}")
    odolake("import", "acme", DEVICE, *files)


@pytest.mark.parametrize("source", ["parquet", "mf4"])
def test_the_trip_summary_equals_that_of_css_electronics(odolake, recordings, source):
    odolake("tenant", "add", "acme", "--location", "exact")
    if source == "mf4":
        import_mf4(odolake, recordings)
    else:
        odolake("device", "add", "acme", DEVICE)
        odolake("import", "acme", DEVICE, recordings / "canedge/lake" / DEVICE)
    odolake("aggregate", "acme", "--config", recordings / "canedge/aggregations.json")
    ours = pd.DataFrame(odolake.rows("tripsummary"))
    (pseudonym,) = set(ours.DeviceID)
    expected = pd.read_csv(recordings / "canedge/expected_tripsummary.csv")
    expected = expected.replace(DEVICE, pseudonym, regex=True)
    for column in ("TripStart", "TripEnd"):
        expected[column] = pd.to_datetime(expected[column], utc=True)
    order = ["TripID", "Signal", "Aggregation"]
    pd.testing.assert_frame_equal(
        ours[expected.columns].sort_values(order, ignore_index=True),
        expected.sort_values(order, ignore_index=True),
        check_dtype=False,
        rtol=0,
        atol=1e-9,
    )


def test_a_withheld_signal_is_named_and_the_rest_is_done(odolake, recordings):
    odolake("tenant", "add", "acme")
    import_mf4(odolake, recordings)
    output = odolake("aggregate", "acme", "--config", recordings / "canedge/aggregations.json")
    assert "withheld CAN2_gnss_altitude.Altitude" in output
    assert len(odolake.rows("tripsummary")) == 28
    distances = [trip["distance_km"] for trip in odolake.rows("trips")]
    assert distances == pytest.approx([11.49, 2.22], rel=0.03)  # as the exact positions give


@pytest.mark.parametrize("location", ["exact", "coarse"])
def test_the_trips_of_the_vehicle_energy_dataset_are_found(odolake, recordings, location):
    path = recordings / "apps/ved/ved_sample.csv"
    odolake("tenant", "add", "acme", "--location", location)
    odolake("import", "acme", "--device-from-column", path)
    odolake("aggregate", "acme")
    truth = pd.read_csv(path).rename(columns={"Timestamp(ms)": "ms", "Vehicle Speed[km/h]": "kmh"})
    expected = [
        (trip.ms.diff() * trip.kmh.rolling(2).mean()).sum() / 3.6e6
        for _, trip in truth.groupby(["DayNum", "VehId", "Trip"])
    ]
    trips = sorted(odolake.rows("trips"), key=lambda trip: trip["start_time"])
    assert len(expected) == 18
    assert [trip["distance_km"] for trip in trips] == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(("messages", "tolerance"), [(None, 0.01), (["GNSS_POSITION"], 0.03)])
def test_simulated_trips_match_their_truth_under_coarse(odolake, tmp_path, messages, tolerance):
    odolake("tenant", "add", "acme")
    truth = []
    for seed in range(3):
        vehicle = simulate(seed, at(f"0{seed + 5} 09:00"), trips_a_day=3, parked_s=600)
        write_candump(
            can_frames(vehicle, messages=messages).frames, log := tmp_path / f"{seed}.log"
        )
        odolake("device", "add", "acme", f"car{seed}", "--dbc", DBC_PATH)
        odolake("import", "acme", f"car{seed}", log)
        truth += vehicle.trips
    odolake("aggregate", "acme")
    trips = sorted(odolake.rows("trips"), key=lambda trip: trip["start_time"])
    for trip, true in zip(trips, truth, strict=True):
        assert trip["distance_km"] == pytest.approx(true.distance_km, rel=tolerance)
        ends = us(trip["start_time"]), us(trip["end_time"])
        assert ends == pytest.approx((true.start_us, true.end_us), abs=(45 if messages else 2) * S)
        assert messages or trip["harsh_brakes"] == true.harsh_brakings
        assert trip["unobserved_s"] == 0
