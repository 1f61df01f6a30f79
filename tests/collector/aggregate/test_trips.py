import datetime as dt

import h3
import numpy as np
import pytest

from tests.collector.aggregate.lakes import (
    KM_PER_DEGREE,
    Lake,
    S,
    at,
    cut,
    drive,
    km,
    seconds,
    series,
    us,
    without,
)

START = at("05 08:00")


def spans(trips):
    return [(us(trip["start_time"]), us(trip["end_time"])) for trip in trips]


def test_a_drive_gives_its_distance_times_and_cells(lake):
    lake.add(drive(START))
    (trip,) = lake.fresh("trips")
    assert spans([trip]) == [(START, START + 600 * S)]
    assert trip["distance_km"] == pytest.approx(km())
    assert (trip["max_speed_kmh"], trip["duration_s"], trip["unobserved_s"]) == (60, 600, 0)
    assert trip["start_cell"] == h3.latlng_to_cell(48, 11, 8)
    assert trip["end_cell"] == h3.latlng_to_cell(48 + km() / KM_PER_DEGREE, 11, 8)
    assert (trip["fuel_l"], trip["energy_kwh"], trip["harsh_brakes"]) == (None, None, 0)


def test_a_drive_across_midnight_is_one_trip_and_two_days(lake):
    data = drive(at("05 23:56"))
    lake.add(cut(data, 0, at("06 00:00")))
    (before,) = lake.fresh("trips")
    lake.add(cut(data, at("06 00:00"), at("07 00:00")))
    (trip,) = lake.fresh("trips")
    assert trip["trip_id"] == before["trip_id"]
    assert trip["distance_km"] == pytest.approx(km())
    assert [(day["trips"], day["distance_km"]) for day in lake.rows("daily")] == [
        (1, pytest.approx(230 / 60)),
        (0, pytest.approx(350 / 60)),
    ]


def test_late_data_reaches_the_far_end_of_a_trip_of_three_days(lake):
    start = at("05 22:00")
    times = start + np.arange(0, 28 * 3600 + 1, 10) * S
    data = [series("CAR.Speed", times, 50)]
    lake.add(cut(data, 0, at("07 01:30")))
    lake.run()
    lake.add(cut(data, at("07 01:30"), at("08 00:00")))
    (trip,) = lake.fresh("trips")
    assert (trip["date"].day, trip["distance_km"]) == (5, pytest.approx(28 * 50))


def test_files_late_twice_and_reversed_give_the_same_trips(lake, tmp_path):
    data = drive(START) + drive(at("05 12:00"))
    in_order = Lake(tmp_path / "in-order")
    in_order.add(data)
    for first, last in [("12:04", "13:00"), ("08:03", "12:06"), ("08:00", "08:05")] * 2:
        lake.add(cut(data, at(f"05 {first}"), at(f"05 {last}")))
        lake.run()
    assert lake.rows("trips") == in_order.fresh("trips")
    assert len(lake.rows("trips")) == 2


def test_data_held_back_by_a_dropped_link_joins_the_halves(lake):
    data, outage = drive(START, 60), (at("05 08:15"), at("05 08:45"))
    lake.add(without(data, *outage))
    first, _ = lake.fresh("trips")
    lake.add(cut(data, *outage))
    (trip,) = lake.fresh("trips")
    assert (trip["trip_id"], trip["distance_km"]) == (first["trip_id"], pytest.approx(km(60)))


@pytest.mark.parametrize("witness", ["position", "odometer"])
def test_a_trip_goes_on_across_data_lost_for_good(lake, witness):
    speed, *position = drive(START, 30)
    odometer = series("CAR.Odometer", speed.time_us, 1000 + np.cumsum(speed.value) / 3600)
    data = [speed, *(position if witness == "position" else [odometer])]
    lake.add(without(data, at("05 08:10"), at("05 08:20")))
    (trip,) = lake.fresh("trips")
    assert (trip["distance_km"], trip["unobserved_s"]) == (pytest.approx(km(30)), 601)


def test_a_device_that_falls_silent_closes_its_trip(lake):
    lake.add(cut(drive(START), 0, START + 300 * S))
    assert spans(lake.fresh("trips")) == [(START, START + 299 * S)]
    lake.add(drive(at("05 09:00")))
    assert len(lake.fresh("trips")) == 2


@pytest.mark.parametrize(
    ("location", "speed", "noise_size"),
    [("exact", None, 0), ("exact", "GNSS", 0.8), ("coarse", "ODOLAKE_DERIVED", 10)],
)
def test_a_parked_logger_whose_position_drifts_makes_no_trip(tmp_path, location, speed, noise_size):
    lake = Lake(tmp_path, location)
    random, times = np.random.default_rng(1), seconds(START, 4 * 3600)
    wander_m = 15 * np.sin(np.arange(len(times)) / [[70], [110]])
    north, east = (wander_m + random.normal(0, 6, wander_m.shape)) / 1000 / KM_PER_DEGREE
    data = [series("GNSS.Latitude", times, 48 + north), series("GNSS.Longitude", times, 11 + east)]
    noise = np.abs(random.normal(0, noise_size, len(times)))
    lake.add(data + ([series(f"{speed}.Speed", times, noise)] if speed else []))
    assert lake.fresh("trips") == lake.rows("cells") == lake.rows("track") == []
    assert [day["distance_km"] for day in lake.rows("daily")] == [0]


@pytest.mark.parametrize("location", ["exact", "coarse"])
def test_null_island_void_fixes_and_jumps_give_no_distance_and_no_cell(tmp_path, location):
    lake = Lake(tmp_path, location)
    speed, latitude, longitude = drive(START)
    true_cells = {h3.latlng_to_cell(north, 11, 8) for north in latitude.value}
    valid = series("GNSS.Valid", speed.time_us, 1, "gnss")
    latitude.value[100] = longitude.value[100] = 0
    longitude.value[200:400], valid.value[200:400] = 11.05, 0
    longitude.value[[0, 450, *range(500, 530), 600]] += 0.4  # 30 km
    lake.add([latitude, longitude, valid] + [speed] * (location == "coarse"))
    (trip,) = lake.fresh("trips")
    assert trip["distance_km"] == pytest.approx(km(), rel=0.01)
    assert trip["max_speed_kmh"] == pytest.approx(60)
    assert {row["cell"] for row in lake.rows("cells") if row["resolution"] == 8} <= true_cells
    assert lake.rows("daily")[0]["rejected_fixes"] == 33


def test_days_are_the_tenants(tmp_path):
    lake = Lake(tmp_path, timezone="America/Lima")  # UTC-5
    lake.add(drive(at("05 23:55")) + drive(at("06 04:00")) + drive(at("06 05:30")))
    days = [(day["date"], day["trips"], day["values_stored"]) for day in lake.fresh("daily")]
    assert days == [(dt.date(2024, 3, 5), 2, 3606), (dt.date(2024, 3, 6), 1, 1803)]
    lake.change_tenant(timezone="Asia/Tokyo")
    assert [(day["date"].day, day["trips"]) for day in lake.fresh("daily")] == [(6, 3)]
    assert {row["date"].day for row in lake.rows("cells")} == {6}


def test_sources_are_never_added_and_a_lesser_one_fills_a_silence(lake):
    speed = drive(START)[0]
    second_ecu = series("CAR.Speed", speed.time_us + 1000, speed.value * 1.5, "can1")
    gnss = series("GNSS.Speed", speed.time_us + 2000, speed.value / 3.6, "gnss")
    silence = at("05 08:02"), at("05 08:08")
    lake.add([*without([speed, second_ecu], *silence), gnss])
    (trip,) = lake.fresh("trips")
    assert (trip["distance_km"], trip["unobserved_s"]) == (pytest.approx(km()), 0)


@pytest.mark.parametrize(("rpm", "count"), [(800, 1), (0, 2)])
def test_a_long_stop_ends_a_trip_unless_the_engine_idles(lake, rpm, count):
    stop = seconds(at("05 08:10"), 480)
    lake.add([*drive(START), *drive(at("05 08:18")), series("CAR.Speed", stop, 0)])
    lake.add([series("CAR.Rpm", stop, rpm)])
    trips = lake.fresh("trips")
    assert len(trips) == count
    assert sum(trip["idle_s"] for trip in trips) == pytest.approx(480 * bool(rpm), abs=2)


def test_harsh_events_fuel_and_energy(lake):
    speed, *position = drive(START)
    speed.value[100:110] = [45, 30, 15, 0, 0, 0, 0, 15, 30, 45]
    speed.value[300] = 255  # a glitch, which is neither a top speed nor harsh
    times = speed.time_us
    rates = {"CAR.Fuel": 6, "CAR.Air": 99, "CAR.Volts": 400, "CAR.Amps": -30}
    lake.add([speed, *position, *(series(name, times, value) for name, value in rates.items())])
    lake.add([speed, series("CAR.Air", times, 14.7)], "petrol")
    lake.add([speed, series("CAR.Fuel", times[:100], 6)], "patchy")
    report = lake.run()
    petrol, car, patchy = lake.rows("trips")
    assert (car["harsh_brakes"], car["harsh_accelerations"], car["max_speed_kmh"]) == (1, 1, 60)
    assert (car["fuel_l"], car["energy_kwh"]) == pytest.approx((1, 2))
    assert (petrol["fuel_l"], petrol["fuel_estimated"]) == (pytest.approx(600 / 745), True)
    assert (car["fuel_estimated"], patchy["fuel_l"]) == (False, None)
    assert sum(c["harsh_events"] for c in lake.rows("cells") if c["resolution"] == 8) == 2
    assert "spikes" in report.warnings[0]


def test_an_odometer_alone_gives_a_trip(lake):
    speed = drive(START, 30)[0]
    lake.add([series("CAR.Odometer", speed.time_us, np.round(np.cumsum(speed.value) / 3600, 1))])
    assert [trip["distance_km"] for trip in lake.fresh("trips")] == [pytest.approx(km(30), 0.01)]


def test_daily_counts_bytes_and_idling_of_a_day_without_a_trip(lake):
    times = seconds(START, 1801)
    sent = series("ODOLAKE_HEALTH.bytes_sent", times[:3], [100, 20, 3], "agent")
    lake.add([series("CAR.Rpm", times, 800), series("CAR.Fuel", times, 1), sent])
    lake.add([sent])
    (day,) = lake.fresh("daily")
    assert (day["trips"], day["bytes_sent"], day["engine_hours"]) == (0, 123, 0.5)
    assert day["fuel_l"] == pytest.approx(0.5, 1e-5)


@pytest.mark.parametrize(("location", "finest"), [("exact", 10), ("coarse", 8)])
def test_cells_share_out_the_trips_at_each_resolution(tmp_path, location, finest):
    lake = Lake(tmp_path, location)
    lake.add(drive(START) + drive(at("05 10:00")))
    lake.add(drive(START, 20, 30), "van")
    cells = lake.fresh("cells")
    assert {row["resolution"] for row in cells} == set(range(4, finest + 1))
    for resolution in range(4, finest + 1):
        level = [row for row in cells if row["resolution"] == resolution]
        assert {h3.get_resolution(row["cell"]) for row in level} == {resolution}
        assert sum(row["distance_km"] for row in level) == pytest.approx(
            2 * km() + km(20, 30), 1e-4
        )
        assert sum(row["dwell_s"] for row in level) == pytest.approx(2400)
    by_cell = {row["cell"]: row for row in cells}
    middle = h3.latlng_to_cell(48.04, 11, 8)
    for cell in (middle, h3.cell_to_parent(middle, 5)):
        assert (by_cell[cell]["vehicles"], by_cell[cell]["trips"]) == (2, 3)
    assert by_cell[middle]["avg_speed_kmh"] == pytest.approx(45, abs=0.5)  # by time, not by trip


def test_a_tighter_policy_takes_the_finer_rows_away(lake):
    lake.add(drive(START))
    lake.run()
    lake.change_tenant(location="coarse")
    for row in lake.fresh("track"):
        assert (row["latitude"], row["longitude"]) == h3.cell_to_latlng(row["cell"])
    assert max(row["resolution"] for row in lake.rows("passages")) == 8
    lake.change_tenant(location="none")
    assert lake.fresh("track") == lake.rows("cells") == []
    assert [(t["start_cell"], round(t["distance_km"], 1)) for t in lake.rows("trips")] == [
        (None, 9.7)
    ]
