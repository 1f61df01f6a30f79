import h3
import numpy as np
import pyarrow as pa
import pytest

from odolake_collector.aggregate.tables import PASSAGES, file_schema
from odolake_collector.web import cells
from odolake_collector.web.crowds import crowded_cells
from tests.collector.web.site import FIRST_DAY

WIDE = h3.latlng_to_cell(48, 11, 6)
NARROW = sorted(h3.cell_to_children(WIDE, 8))


def shown(driving):
    """From (vehicle, cell, km)."""
    rest = {"resolution": 8, "dwell_s": 60.0, "harsh_events": 0}
    rows = [
        {"vehicle": f"v{n}", "trip_id": f"t{n}", "cell": cell, "distance_km": km, **rest}
        for n, cell, km in driving
    ]
    found = crowded_cells(pa.Table.from_pylist(rows, file_schema(PASSAGES))).to_pylist()
    assert all(row["resolution"] == h3.get_resolution(row["cell"]) for row in found)
    return {row["cell"]: row for row in found}


def test_nine_vehicles_show_nothing_and_ten_do():
    assert shown([(n, NARROW[0], 1) for n in range(9)] * 3) == {}
    assert shown([(n, NARROW[0], 1) for n in range(10)])[NARROW[0]]["distance_km"] == 10


def test_a_lone_vehicle_beside_a_crowd_changes_no_figure():
    crowd = [(n, NARROW[0], 1) for n in range(12)]
    assert shown([*crowd, (99, NARROW[1], 5)]) == shown(crowd)


def test_sparse_driving_shows_in_a_wider_cell():
    rows = shown([(n, NARROW[4 * n], 1) for n in range(12)])
    assert max(row["resolution"] for row in rows.values()) == 6
    assert (rows[WIDE]["vehicles"], rows[WIDE]["distance_km"]) == (10, 12)


@pytest.mark.parametrize("seed", range(20))
def test_no_sum_or_difference_of_rows_isolates_fewer_than_ten(seed):
    """Each passage's distance is a bit of its own, so a sum tells which passages are in it. Those
    that are in just the same rows are the least that arithmetic on rows can set apart."""
    random = np.random.default_rng(seed)
    places = random.choice([*NARROW[:3], NARROW[8], NARROW[20]], 32, p=[0.5, 0.2, 0.1, 0.1, 0.1])
    driving = [(random.integers(40), str(cell), 2.0**bit) for bit, cell in enumerate(places)]
    rows, apart = shown(driving).values(), {}
    for bit, (vehicle, _, _) in enumerate(driving):
        holding = frozenset(row["cell"] for row in rows if round(row["distance_km"]) >> bit & 1)
        apart.setdefault(holding, set()).add(vehicle)
    assert min(len(vehicles) for holding, vehicles in apart.items() if holding) >= 10
    assert all(row["vehicles"] in (10, 20, 30) for row in rows)


def test_the_api_and_the_map_show_only_crowds(site, admin):
    partner = site.token("partner")
    rows, true = site.json("cells", partner), site.json("cells", admin)
    assert {row["resolution"] for row in rows} == {4, 5, 6, 7, 8}
    assert {row["vehicles"] for row in rows} == {10}
    narrow = {r["cell"]: r["distance_km"] for r in rows if r["resolution"] == 8}
    crowded = [r for r in true if r["resolution"] == 8 and r["vehicles"] >= 10]
    assert narrow == {row["cell"]: row["distance_km"] for row in crowded}
    drawn = site.json("pages/map", partner, resolution=10)
    assert {feature["id"] for feature in drawn["features"]} == narrow.keys()
    assert site.json("pages/map", partner, south=49.5)["features"] == []
    assert site.json("pages/map", admin, south=49.5)["features"]


def test_a_day_is_shown_only_when_it_is_over(site, monkeypatch):
    monkeypatch.setattr(cells, "today", lambda zone: FIRST_DAY)
    assert site.json("cells", site.token("partner")) == []
