from functools import reduce

import pytest

from odolake_collector.importers.exports import gpx as gpx_reader
from odolake_wire import names
from tests.collector.exports.reading import read, refusal, us

START = us("2024-05-17T08:30:00Z")


def gpx(*points, before=""):
    return (
        f'<?xml version="1.0"?>\n<gpx xmlns="http://www.topografix.com/GPX/1/1">{before}'
        f"<trk><trkseg>{''.join(points)}</trkseg></trk></gpx>"
    )


def point(second, inside="", tag="trkpt", lat=48.5):
    time = f"<time>2024-05-17T08:30:{second:02}Z</time>"
    return f'<{tag} lat="{lat}" lon="11.25">{time}{inside}</{tag}>'


def test_gpx_gives_gnss_names_and_a_speed_only_where_it_has_one(tmp_path):
    extension = "<extensions><x:speed>10</x:speed><x:hr>90</x:hr></extensions><ele>5</ele>"
    result = read(tmp_path, gpx(point(0, extension), point(1)))
    assert {name[:2] for name in result.samples.names} == {(names.GNSS_SOURCE, names.GNSS)}
    assert result.units == {"Latitude": "deg", "Longitude": "deg", "Speed": "km/h", "Altitude": "m"}
    assert (result.times("Speed"), result.values("Speed")) == ([START], [36])


def test_gpx_leaves_out_waypoints_and_void_points(tmp_path):
    void = point(1, "<fix>none</fix>"), point(2, lat=91), '<trkpt lat="1" lon="2"/>'
    result = read(tmp_path, gpx(point(0), *void, before=point(9, tag="wpt")))
    assert (result.times("Latitude"), result.export.skipped.total()) == ([START], 3)


@pytest.mark.parametrize("block", [1, 7, 60, 200])
def test_gpx_is_read_alike_wherever_its_blocks_end(tmp_path, monkeypatch, block):
    monkeypatch.setattr(gpx_reader, "_BLOCK_CHARACTERS", block)
    heights = "<ele>5&#49;2</ele>", "", "<!-- <ele>9</ele> --><ele><![CDATA[7,5]]></ele>"
    segments = (point(n, ele) + "</trkseg><ele>1</ele><trkseg>" for n, ele in enumerate(heights))
    result = read(tmp_path, gpx(*segments, before=point(9, "<ele>3</ele>", tag="wpt")))
    assert result.times("Latitude") == [START + n * 1_000_000 for n in range(3)]
    assert result.values("Altitude") == [512, 7.5]


def test_gpx_with_an_endless_element_is_refused(tmp_path):
    assert "an element of more than" in refusal(tmp_path, gpx(point(0, " " * (19 << 20))))


@pytest.mark.parametrize("ends", [0, 2])
def test_gpx_with_points_inside_a_point_is_refused(tmp_path, ends):
    unclosed = [point(second).removesuffix("</trkpt>") for second in (1, 2)]
    text = gpx(point(0), *unclosed, "</trkpt>" * ends, point(3)).removesuffix(
        "</trkseg></trk></gpx>"
    )
    assert "a point lies inside another" in refusal(tmp_path, text)


def test_an_offset_that_no_zone_has_is_refused(tmp_path):
    assert "+99:00" in refusal(tmp_path, gpx(point(0), point(1).replace("Z<", "+99:00<")))


def test_gpx_cut_anywhere_keeps_its_whole_points(tmp_path):
    text = gpx(point(0), point(1, "<ele>512</ele>"))
    for length in range(text.index("</trkpt>") + 8, text.rindex("</trkpt>") + 8):
        assert read(tmp_path, text[:length]).times("Latitude") == [START]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (gpx('<trkpt lat="1" lon="2"/>'), "no timed data"),
        (gpx(point(0), "</oops>"), "XML is broken: mismatched tag: line 2"),
        ('<!DOCTYPE gpx [<!ENTITY a "b">]><gpx></gpx>', "entities"),
    ],
)
def test_gpx_refusals(tmp_path, text, said):
    assert said in refusal(tmp_path, text)


def sentence(body):
    return f"${body}*{reduce(lambda total, byte: total ^ byte, body.encode(), 0):02X}\r\n".encode()


def test_nmea_among_noise(tmp_path):
    fixes = [
        sentence(f"GNRMC,08300{n}.00,{status},4830.000,N,01115.000,W,10.0,90.0,170524,,,A")
        for n, status in enumerate("AVA")
    ]
    result = read(tmp_path, b"\0\xb5b\xff started\n" + b"".join(fixes) + b"$GNRMC,083003.00,A,48")
    assert result.times("Latitude") == [START, START + 2_000_000]
    assert result.values("Longitude") == [-11.25, -11.25]
    assert result.values("Speed") == pytest.approx([18.52, 18.52])


def test_nmea_without_a_date_is_dated_by_start(tmp_path):
    text = b"".join(
        sentence(f"GPGGA,10000{n},4830.000,N,01115.000,E,1,08,0.9,545.4,M,46.9,M,,")
        for n in range(3)
    )
    assert "--start" in refusal(tmp_path, text)
    expected = [us(f"2024-05-17T10:00:0{n}Z") for n in range(3)]
    assert read(tmp_path, text, start_us=START).times("Latitude") == expected


def test_nmea_fixes_before_the_first_date_are_kept_across_midnight(tmp_path):
    text = sentence("GPGGA,235959,4830.000,N,01115.000,E,1,08,0.9,545.4,M,46.9,M,,")
    text += sentence("GPRMC,000000,A,4830.000,N,01115.000,E,1.0,90.0,170524,,,A")
    expected = [us("2024-05-16T23:59:59Z"), us("2024-05-17T00:00:00Z")]
    assert read(tmp_path, text).times("Latitude") == expected


def test_nmea_without_a_fix(tmp_path):
    assert "no timed data" in refusal(tmp_path, sentence("GPRMC,,V,,,,,,,,,,N"))
