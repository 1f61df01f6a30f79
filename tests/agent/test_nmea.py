import re
from datetime import UTC, datetime

import pynmea2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from odolake_dbc.nmea import NmeaReader
from odolake_sim.nmea import epoch, sentence
from tests.agent.standin import FIX, START_US

PLACE = "4807.038,N,01131.000,E"
TRACK = b"".join(epoch(START_US + n * 200_000, FIX if n != 2 else None) for n in range(5))


def read(*chunks, **more):
    reader = NmeaReader(**more)
    return [fix for chunk in chunks for fix in reader.feed(chunk)] + reader.finish()


def utc_us(*parts):
    return int(datetime(*parts, tzinfo=UTC).timestamp()) * 10**6


def test_one_fix_an_epoch_and_none_when_void():
    fixes = read(TRACK)
    assert [fix.utc_us - START_US for fix in fixes] == [0, 200_000, 600_000, 800_000]
    assert fixes[0].values == pytest.approx(FIX, rel=2e-5)


@settings(max_examples=50)
@given(st.lists(st.integers(0, len(TRACK))), st.binary())
def test_any_chunking_and_any_bytes_between_sentences(cuts, noise):
    stream = TRACK.replace(b"\r\n", noise).replace(b",A,", b",\0A,")
    edges = [0, *sorted(cuts), len(stream)]
    assert read(*map(stream.__getitem__, map(slice, edges, edges[1:]))) == read(TRACK)


@settings(max_examples=100)
@given(st.integers(1, 12), st.sampled_from(["", "nan", "inf", "-1", "1e999", "9" * 40, ".", "x"]))
def test_any_field_gives_a_possible_value_or_none(place, text):
    for line in epoch(START_US, FIX).decode().split():
        fields = line[1:-3].split(",")
        fields[place : place + 1] = [text]
        for fix in read(sentence(",".join(fields))):
            assert fix.values["Latitude"] == pytest.approx(FIX["Latitude"])
            assert all(abs(value) < float("inf") for value in fix.values.values())


@pytest.mark.parametrize(
    "stream",
    [
        sentence(f"GPRMC,120000,A,{PLACE},1,2,010626,,").replace(b"4807", b"4907"),
        sentence(f"GPRMC,120000,V,{PLACE},1,2,010626,,"),
        sentence(f"GPRMC,120000,A,{PLACE},1,2,010626,,,N"),
        sentence("GPRMC,120000,A,0000.000,N,00000.000,E,1,2,010626,,"),
        sentence("GPRMC,120000,A,9107.038,N,01131.000,E,1,2,010626,,"),
        sentence(f"GPRMC,120000,A,{PLACE},1,2,010626,,") + sentence(f"GPGGA,120000,{PLACE},0,0"),
        sentence(f"GNGNS,120000,{PLACE},NNN,0"),
    ],
)
def test_no_fix_from(stream):
    assert read(stream) == []


def test_one_talker_s_void_fix_does_not_hide_another_s():
    [fix] = read(sentence("GPGGA,120000,,,,,0,0"), sentence(f"GLGGA,120000,{PLACE},1,6"))
    assert (fix.utc_us, fix.values["Satellites"]) == (None, 6)


def test_the_date_carries_over_midnight():
    fixes = read(
        sentence(f"GPRMC,235959,A,{PLACE},1,2,311226,,"), sentence(f"GPGGA,000000,{PLACE},1,6")
    )
    assert [fix.utc_us for fix in fixes] == [utc_us(2026, 12, 31, 23, 59, 59), utc_us(2027, 1, 1)]


def test_week_rollover():
    [fix] = read(sentence(f"GPRMC,000231,A,{PLACE},1,2,220899,,"))
    assert fix.utc_us == utc_us(2019, 4, 7, 0, 2, 31)
    early = epoch(START_US - 1024 * 7 * 86_400_000_000, FIX)
    assert read(early, not_before_us=utc_us(2025, 1, 1))[0].utc_us == START_US


def test_real_receivers_agree_with_pynmea2_s_own_conversions(recordings):
    compared = 0
    for path in (recordings / "gps" / "gpsd").glob("*.log"):
        fixes = {fix.utc_us: fix.values for fix in read(path.read_bytes())}
        for line in re.findall(
            rb"\$G.RMC,[\d.]+,A,[^*$]+,\d{4}[0-2]\d,[^*$]*\*..", path.read_bytes()
        ):
            peer = pynmea2.parse(line.decode())
            values = fixes[round(peer.datetime.timestamp() * 1000) * 1000]
            ours = (values["Latitude"], values["Longitude"], values["Speed"] / 1.852)
            assert ours == pytest.approx((peer.latitude, peer.longitude, peer.spd_over_grnd))
            compared += 1
    assert compared > 450
