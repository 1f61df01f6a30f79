import numpy as np
import pytest

from odolake_collector.aggregate.reading.streams import Stream
from odolake_collector.web.pages import map as map_page
from odolake_collector.web.pages import routes as routes_page
from odolake_collector.web.thinning import thinned
from tests.collector.aggregate.lakes import Lake, at, km, seconds, series
from tests.collector.web.site import MARKUP, Site


def test_fleet(site, admin):
    first, second, third, *_ = site.json("pages/fleet", admin)["vehicles"]
    assert (first["device"], first["backlog"], first["open_faults"]) == ("van-a", 3, 1)
    assert first["distance_km"] == pytest.approx(km(3, 55) + km(2), 1e-3)
    assert [row["place"][0] for row in (first, third)] == pytest.approx([50, 48], abs=0.05)
    assert (third["last_contact_ms"], third["open_faults"]) == (None, 0)
    counted = site.json("pages/completeness", admin)["vehicles"]
    assert counted[second["vehicle"]] == {"seen": 1000, "lost": 20}
    assert third["vehicle"] not in counted


def test_vehicle_and_trip(site, admin):
    page = site.json(f"pages/vehicle/{site.lake.vehicle('van-a')}", admin)
    assert (page["from"], page["to"]) == ("2024-02-05", "2024-03-05")
    assert [day["trips"] for day in page["daily"]] == [2]
    trip = site.json(f"pages/trip/{page['trips'][0]['trip_id']}", admin)
    assert trip["route"]["latitude"][0] == pytest.approx(50, abs=1e-3)
    assert max(trip["charts"][0]["value"]) == trip["trip"]["max_speed_kmh"] == 60
    assert [event["name"] for event in trip["events"]] == ["fast", "P0171"]


def test_the_map_holds_all_driving_at_any_resolution(site, admin, monkeypatch):
    driven_km = sum(trip["distance_km"] for trip in site.json("trips", admin))
    for most, resolution in ((1000, 10), (12, 8)):
        monkeypatch.setattr(map_page, "MOST_CELLS", most)
        page = site.json("pages/map", admin, resolution=10)
        assert page["resolution"] == resolution
        shown_km = sum(cell["properties"]["distance_km"] for cell in page["features"])
        assert shown_km == pytest.approx(driven_km, 1e-4)
    assert site.json("pages/map", admin, west=170, east=-170)["features"] == []
    assert site.json("pages/map", admin, west=170, east=380)["features"]


def test_routes_are_the_track_and_keep_their_ends_when_thinned(site, admin, monkeypatch):
    def lines(token=admin, **filters):
        routes = site.json("pages/routes", token, **filters)["routes"]
        return {
            r["trip_id"]: list(map(list, zip(r["longitude"], r["latitude"], strict=True)))
            for r in routes
        }

    features = site.json("track", admin, format="geojson")["features"]
    whole = {each["properties"]["trip_id"]: each["geometry"]["coordinates"] for each in features}
    assert lines() == whole and len(whole) == 14
    assert lines(from_="2024-04-01", to="2024-04-02") == {}
    monkeypatch.setattr(routes_page, "MOST_POINTS", 500)
    assert lines() == {trip: [*line[:-1:5], line[-1]] for trip, line in whole.items()}
    monkeypatch.setattr(routes_page, "MOST_SCANNED_ROWS", 100)
    assert "choose fewer days" in site.get("pages/routes", admin).text


def test_signals_of_a_vehicle_come_first(site, admin):
    signals = site.json(f"pages/signals/{site.lake.vehicle('van-c')}", admin)["signals"]
    found = [(each["signal"], each["recent"]) for each in signals]
    assert found == [("Speed", True), ("Latitude", True), ("Longitude", True), (MARKUP, False)]


def test_a_plot_keeps_peaks_and_gaps(tmp_path):
    site, random = Site(Lake(tmp_path)), np.random.default_rng(0)
    times = np.r_[seconds(at("05 12:00"), 100_000), seconds(at("09 12:00"), 100_000)]
    values = random.normal(size=len(times))
    values[[777, 150_001, 5]] = 99, -99, np.inf
    site.lake.add([series("CAR.X", times, values)])
    path, asked = f"pages/plot/{site.lake.vehicle('car')}", {"message": "CAR", "signal": "X"}
    plot = site.json(path, site.token(), from_="2024-01-01", steps=200, **asked)
    (line,) = plot["lines"]
    assert plot["samples"] == 200_000
    assert 100 < len(line["value"]) <= 4 * 201
    points = dict(zip(line["value"], line["time_ms"], strict=True))
    assert (points[99], points[-99]) == (times[777] / 1000, times[150_001] / 1000)
    assert line["value"].count(None) == 1


def test_thinning_parts_first_gives_the_same():
    random = np.random.default_rng(1)
    whole = Stream(random.integers(1, 900, 50_000).cumsum(), random.integers(0, 999, 50_000) * 1.0)
    parts = [thinned(whole.take(rows), 50) for rows in np.array_split(np.arange(50_000), 7)]
    joined = Stream(*(np.concatenate([vars(p)[name] for p in parts]) for name in vars(whole)))
    assert thinned(joined, 50).time_us.tolist() == thinned(whole, 50).time_us.tolist()


def test_faults_and_pipeline(site, admin):
    totals = [site.json("pages/faults", admin, q=q)["total"] for q in ("p0171", "VAN-B", "P0420")]
    assert totals == [2, 1, 0]
    assert site.json("pages/faults", admin, state="cleared")["faults"] == []
    page = site.json("pages/pipeline", admin)
    assert page["refused"] == {"broken_seal": 1}
    assert sum(row["values_stored"] for row in page["vehicles"]) == page["lake"]["values"]
    on_disk = sum(e.size for e in site.lake.signals.store.entries() if e.key.startswith("date="))
    assert sum(row["bytes_stored"] for row in page["vehicles"]) == pytest.approx(on_disk, abs=12)
    assert [row["device"] for row in page["vehicles"] if row["bytes_received"]] == ["van-a"]
    assert "commit" in {run["stage"] for run in page["runs"]}
