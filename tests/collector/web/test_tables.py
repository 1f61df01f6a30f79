import csv
import io
import json

import pytest

from odolake_collector.lake.specs import TABLES
from odolake_collector.query import query
from odolake_collector.query.formats import json_chunks
from odolake_collector.web import lakes, paging, tables
from tests.collector.aggregate.lakes import Lake, at, seconds, series
from tests.collector.web.site import MARKUP, Site


def pages(site, response, token):
    yield response.json()
    while "next" in response.links:
        response = site.get(response.links["next"]["url"], token)
        yield response.json()


@pytest.mark.parametrize("name", [spec.name for spec in TABLES])
def test_a_table_is_what_sql_gives_whole_and_in_pages(site, name):
    viewer = site.token("viewer")
    with query(site.home, "acme", f"FROM {name}") as reader:
        expected = json.loads(b"".join(json_chunks(reader)))
    whole = site.json(name, viewer)
    assert expected
    assert sorted(whole, key=str) == sorted(expected, key=str)
    limit = len(whole) // 3 + 1
    paged = list(pages(site, site.get(name, viewer, limit=limit), viewer))
    assert [row for page in paged for row in page] == whole
    assert all(len(page) == limit for page in paged[:-1])


def test_paging_survives_compaction_and_equal_times(tmp_path, storage_url):
    site = Site(Lake(tmp_path, url=storage_url))
    data = [series(f"CAR.S{n}", seconds(at("05 23:59") + 58_000_000, 4), n) for n in range(5)]
    files, token = [*site.lake.upload(data[:2]), *site.lake.upload(data[2:])], site.token()
    site.lake.signals.snapshot().commit(files)
    whole, first = site.json("signals", token), site.get("signals", token, limit=3)
    site.lake.add(data)
    site.lake.remove(files)
    assert [row for page in pages(site, first, token) for row in page] == whole
    assert len(whole) == 20


@pytest.mark.parametrize(
    ("filters", "count"),
    [
        ({"from": "2024-03-05", "to": "2024-03-05"}, 14),  # the evening too, as the tenant has it
        ({"from": "2024-03-06"}, 0),
        ({"from": "2024-03-05T20:00"}, 2),
        ({"to": "2024-03-06T01:00:00Z"}, 12),
        ({"from": "2024-03-06T02:30:00 01:00"}, 2),
        ({"from": "0001-01-01", "to": "9999-12-31"}, 14),
        ({"device": ["van-a", "van-c"]}, 3),
        ({"vehicle": "' OR 1=1 --"}, 0),
    ],
)
def test_filters(site, admin, filters, count):
    assert len(site.json("trips", admin, **filters)) == count


def test_open_faults(site, admin):
    assert [len(site.json("faults", admin, open=each)) for each in (True, False)] == [2, 0]


@pytest.mark.parametrize(
    ("path", "named"),
    [
        ("trips?from=yesterday", "from"),
        ("trips?to=2024-02-30", "to"),
        ("trips?from=2024-03-06&to=2024-03-05", "from"),
        ("trips?limit=0", "limit"),
        ("trips?vehicel=x", "vehicel"),
        ("trips?sql=select+1", "sql"),
        ("trips?format=geojson", "format"),
        ("trips?cursor=abc", "cursor"),
        ("trips?device=nobody", "device"),
        ("cells?resolution=fine", "resolution"),
        ("cells?from=2024-03-05T08:00", "from"),
        ("pages/map?north=nan", "north"),
        ("pages/plot/v?message=CAR", "signal"),
    ],
)
def test_a_bad_filter_is_named(site, admin, path, named):
    response = site.get(path, admin)
    assert response.status_code == 422
    assert response.json()["detail"].startswith(f"`{named}`: ")


@pytest.mark.parametrize(
    ("module", "limit", "value"),
    [(paging, "MOST_ROWS", 1000), (tables, "MOST_SCANNED_ROWS", 2000), (lakes, "MOST_FILES", 13)],
)
def test_a_range_too_large_is_refused_not_cut(site, admin, monkeypatch, module, limit, value):
    monkeypatch.setattr(module, limit, value)
    response = site.get("signals", admin)
    assert response.status_code == 422
    assert "too large" in response.text
    assert len(site.json("signals", admin, device="van-c", to="2024-03-05T12:00")) == 3 * 181


def test_names_stay_text_in_csv(site, admin):
    response = site.get("signals", admin, signal=MARKUP, format="csv")
    assert response.headers["Content-Disposition"] == 'attachment; filename="signals.csv"'
    rows = list(csv.DictReader(io.StringIO(response.text)))
    assert [(row["signal"], row["value"]) for row in rows] == [(f"'{MARKUP}", "7")] * 2
    link = site.get("signals", admin, signal=[MARKUP, "\r\nX: ü"], limit=1).headers["Link"]
    assert link.isascii() and link.count(">") == 1 and "\n" not in link


def test_geojson(site, admin):
    cells = site.json("cells", admin, resolution=8, format="geojson")["features"]
    assert {cell["geometry"]["type"] for cell in cells} == {"Polygon"}
    morning, evening = site.json("track", admin, device="van-a", format="geojson")["features"]
    assert morning["geometry"]["coordinates"][0] == pytest.approx([11, 48], abs=1e-3)
    assert evening["geometry"]["coordinates"][0] == pytest.approx([11, 50], abs=1e-3)
    assert len(evening["properties"]["points"]) == len(evening["geometry"]["coordinates"])
