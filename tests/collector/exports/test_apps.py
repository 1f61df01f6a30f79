from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from odolake_collector.importers.exports import export
from tests.collector.exports.reading import read, refusal, us

SECOND = 1_000_000
TORQUE = "GPS Time, Device Time, Longitude, Latitude,Speed (OBD)(mph)\n"
START = us("2024-05-17T14:30:00.25Z")


def torque(gps, device, longitude=-121.5):
    rows = (f"{gps.format(n)},{device.format(n)},{longitude},38.4,10\n" for n in range(3))
    return TORQUE + "".join(rows)


@pytest.mark.parametrize(
    ("gps", "device"),
    [
        ("Fri May 17 07:30:0{} PDT 2024", "17-May-2024 07:30:0{}.250"),
        ("Fri May 17 06:30:0{} PST 2024", "17-May-2024 06:30:0{}.250"),  # not Manila's
        ("Fri May 17 20:00:0{} GMT+05:30 2024", "17-mai-2024 20:00:0{}.250"),
        ("Fri May 17 14:30:0{} GMT 2024", "17-mei.-2024 16:30:0{}.250"),
        ("Fri May 17 23:30:0{} GMT+09:00 2024", "17-5月-2024 23:30:0{}.250"),
        ("Thu May 16 19:02:11 PDT 2024", "17-May-2024 07:30:0{}.250"),  # yesterday's last fix
    ],
)
def test_torque_tells_its_own_zone(tmp_path, gps, device):
    result = read(tmp_path, torque(gps, device))
    assert result.times("Speed (OBD)") == [START + n * SECOND for n in range(3)]
    assert result.units == {"Latitude": "deg", "Longitude": "deg", "Speed (OBD)": "km/h"}
    assert {name[:2] for name in result.samples.names} == {("torque", "TORQUE")}


@pytest.mark.parametrize("gps", ["-", "Fri May 17 09:30:0{} CDT 2024"])
def test_torque_asks_where_it_cannot_tell(tmp_path, gps):
    text = torque(gps, "17-May-2024 09:30:0{}.250", longitude=-87.6)
    assert "--timezone" in refusal(tmp_path, text)
    assert read(tmp_path, text, zone="America/Chicago").times("Latitude")[0] == START


def test_torque_in_an_unknown_language_goes_by_gps_time(tmp_path):
    text = torque("Fri May 17 07:30:0{} PDT 2024", "17-svi-2024 07:30:0{}.250")
    assert read(tmp_path, text).times("Latitude")[0] == us("2024-05-17T14:30:00Z")


def test_torque_drives_through_the_end_of_daylight_saving(tmp_path):
    start = datetime(2024, 10, 27, 0, 59, 50, tzinfo=UTC)
    zone, text = ZoneInfo("Europe/Berlin"), TORQUE
    for n in range(20):
        fix, row = ((start + timedelta(seconds=s)).astimezone(zone) for s in (n - n % 4, n))
        text += f"{fix:%a %b %d %T %Z %Y},{row:%d-%b-%Y %T}.000,13.4,52.5,10\n"
    expected = [(int(start.timestamp()) + n) * SECOND for n in range(20)]
    assert read(tmp_path, text).times("Latitude") == expected


def car_scanner(first):
    rows = [
        (0, "Vehicle speed", 10, "mph"),
        (0, "Fuel level input", 50, "%"),
        (0, "Fuel level input", 30, "l"),
        (2, "Vehicle speed", 20, "km/h"),
    ]
    return '"SECONDS";"PID";"VALUE";"UNITS";"LATITUDE";"LONGTITUDE";\n' + "".join(
        f'"{(first + after) % 86400}";"{pid}";"{value}";"{unit}";"45.5";"15.5";\n'
        for after, pid, value, unit in rows
    )


@pytest.mark.parametrize("block_bytes", [10, 1 << 20])
@pytest.mark.parametrize(
    ("first", "start"), [(918.5, "21:59:50"), (5000, "21:59:50"), (86399.5, "21:59:59.5")]
)
def test_car_scanner_is_dated_by_its_name(tmp_path, monkeypatch, block_bytes, first, start):
    monkeypatch.setattr(export, "BLOCK_BYTES", block_bytes)
    name = "2024-05-17 23-59-50 (1).csv"
    result = read(tmp_path, car_scanner(first), name=name, zone="Europe/Berlin")
    start_us = us(f"2024-05-17T{start}Z")
    assert result.times("Vehicle speed") == [start_us, start_us + 2 * SECOND]
    assert result.times("Longitude") == result.times("Vehicle speed")
    assert result.values("Vehicle speed") == [16.09344, 20]
    assert (result.values("Fuel level input"), result.values("Fuel level input (L)")) == (
        [50],
        [30],
    )


def test_car_scanner_asks_for_what_its_name_does_not_tell(tmp_path):
    assert "--timezone" in refusal(tmp_path, car_scanner(5), name="2024-05-17 23-59-50.csv")
    assert "--start" in refusal(tmp_path, car_scanner(5), zone="UTC")
    assert read(tmp_path, car_scanner(5), start_us=START).times("Latitude")[0] == START


def test_a_start_meant_for_many_files_yields_to_car_scanners_name(tmp_path):
    options = {"name": "2024-05-17 10-00-00.csv", "zone": "UTC", "start_us": START}
    result = read(tmp_path, car_scanner(5), keep_dated=True, **options)
    assert result.times("Latitude")[0] == us("2024-05-17T10:00:00Z")


def test_vehicle_energy_dataset(tmp_path):
    text = "DayNum,VehId,Timestamp(ms),Vehicle Speed[km/h]\n2.5,8,2100,24\n"
    assert read(tmp_path, text).rows == [(us("2017-11-02T12:00:02.1Z"), "Vehicle Speed", 24)]
