"""Signals' names and units, and whose they are."""

import pytest

from odolake_collector.importers.exports import export, open_export
from tests.collector.exports.reading import read, refusal, written


@pytest.mark.parametrize(
    ("header", "cell", "signal", "value", "unit"),
    [
        ("Speed (OBD)(mph)", 50, "Speed (OBD)", 80.4672, "km/h"),
        ("GPS Speed (Meters/second)", 10, "GPS Speed", 36, "km/h"),
        ("speed_ms", 10, "speed", 36, "km/h"),
        ("speed_km_h", 10, "speed", 10, "km/h"),
        ("speedKnots", 10, "speed", 18.52, "km/h"),
        ("MPH", 10, "speed", 16.09344, "km/h"),
        ("latency_ms", 10, "latency", 10, "ms"),
        ("Odometer [miles]", 100, "Odometer", 160.9344, "km"),
        ("alt_ft", 1000, "alt", 304.8, "m"),
        ("coolant_f", -40, "coolant", -40, "°C"),
        ("OAT[DegC]", 7, "OAT", 7, "°C"),
        ("Intake(\u2109)", 50, "Intake", 10, "°C"),
        ("Boost(psi)", 14.5038, "Boost", 100, "kPa"),
        ("Flow(gal/hr)", 1, "Flow", 3.785412, "L/h"),
        ("Economy(mpg)", 23.5215, "Economy", 10, "L/100km"),
        ("Trip average MPG(mpg)", 30, "Trip average MPG", 30, "mpg"),
        ("MAF[lb/min]", 1, "MAF", 7.559873, "g/s"),
        ("engine_rpm", 900, "engine_rpm", 900, "rpm"),
        ("Speed (GPS)", 1, "Speed (GPS)", 1, ""),
        ("sensor_f", 50, "sensor_f", 50, ""),
        ("Short FT", 5, "Short FT", 5, ""),  # a fuel trim
        ("temp_rad", 90, "temp_rad", 90, ""),  # of the radiator
        ("sway_bar", 1, "sway_bar", 1, ""),
        ("boost_bar", 1, "boost", 100, "kPa"),
        ("Cell temp delta (°F)", 9, "Cell temp delta", 5, "°C"),
        ("speed_min", 5, "speed_min", 5, ""),
        ("cell[3]", 4, "cell[3]", 4, ""),
        ("NOx [ppm]", 4, "NOx", 4, "ppm"),
        ("lon", "122.5 W", "lon", -122.5, "deg"),
        ("lon,E/W", "122.5,W", "lon", -122.5, "deg"),
    ],
)
def test_units(tmp_path, header, cell, signal, value, unit):
    result = read(tmp_path, f"time,{header}\n1715934600,{cell}\n")
    assert result.units == {signal: unit}
    assert result.values(signal) == [pytest.approx(value, rel=1e-5)]


def test_two_columns_never_share_a_name(tmp_path):
    text = "time,Power[kW],Power[Watts],v_kmh,v_mps,x,x,x #2\n1715934600,1,2,3,10,5,6,7\n"
    assert {signal: value for _, signal, value in read(tmp_path, text).rows} == {
        "Power (kW)": 1,
        "Power (W)": 2,
        "v": 3,
        "v #2": 36,
        "x": 5,
        "x #2": 6,
        "x #2 #2": 7,
    }


def test_a_row_for_each_value(tmp_path):
    text = (
        "time,message,signal,value,unit,raw\n"
        "1715934600,A,Speed,10,mph,1\n1715934600,B,Speed,20,km/h,2\n1715934601,A,Speed,30,km/h,3\n"
    )
    result = read(tmp_path, text)
    assert result.units == {"A.Speed": "km/h", "B.Speed": "km/h"}
    assert (result.values("A.Speed"), result.values("B.Speed")) == ([16.09344, 30], [20])


@pytest.mark.parametrize("column", ["VehId", "vehicle_id", "Device", "VIN"])
def test_several_vehicles_are_not_filed_as_one(tmp_path, monkeypatch, column):
    monkeypatch.setattr(export, "BLOCK_BYTES", 10)
    text = f"time,{column},x\n1715934600,7,1\n1715934601,7.0,2\n1715934600,8,3\n"
    opened = open_export(written(tmp_path, text))
    assert (opened.vehicle_column, opened.vehicles) == (column, ["7", "8"])
    assert f"--where {column}=VALUE" in refusal(tmp_path, text)
    chosen = read(tmp_path, text, where=((column.lower(), "7"),))
    assert (chosen.units, chosen.values("x"), chosen.export.vehicles) == ({"x": ""}, [1, 2], ["7"])


def test_vehicles_that_appear_late_are_noticed(tmp_path):
    text = "time,x\n1715934600,1\ntime,vin,x\n1715934601,A,2\n1715934601,B,3\n"
    assert "2 vehicles" in refusal(tmp_path, text)


def test_a_vehicle_with_two_loggers_is_one_and_neither_id_is_a_signal(tmp_path):
    result = read(tmp_path, "time,imei,vin,x\n1715934600,1,A,1\n1715934601,2,A,2\n")
    assert (result.export.vehicles, result.units) == (["A"], {"x": ""})


def test_a_filter_that_finds_nothing_says_so(tmp_path):
    text = "time,trip,x\n1715934600,1,1\n"
    assert "no column 'run' for --where" in refusal(tmp_path, text, where=(("run", "1"),))
    assert "rows that --where keeps" in refusal(tmp_path, text, where=(("trip", "2"),))
