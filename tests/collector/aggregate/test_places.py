import numpy as np
import pytest

from odolake_collector import geo
from odolake_collector.aggregate.episodes.places import Place, parse_places, too_fine
from odolake_collector.aggregate.episodes.visits import PlaceIndex
from odolake_wire.errors import OdolakeError
from tests.collector.aggregate.lakes import KM_PER_DEGREE, circle

PENTAGON = (64.7, 10.536)  # where H3's cells are smallest and least regular


def box(west, south, east, north):
    return [[west, south], [east, south], [east, north], [west, north], [west, south]]


def area(kind, coordinates):
    geometry = {"type": kind, "coordinates": coordinates}
    return {"type": "Feature", "properties": {"name": "yard"}, "geometry": geometry}


@pytest.mark.parametrize("centre", [(48, 11), PENTAGON, (-17, 180), (85, 0)])
@pytest.mark.parametrize("scale_km", [0.3, 5, 200])
def test_the_join_equals_a_distance_matrix(centre, scale_km):
    random = np.random.default_rng(7)

    def scattered(count):
        north, east = random.uniform(-2, 2, (2, count)) * scale_km / KM_PER_DEGREE
        return centre[0] + north, (
            centre[1] + east / np.cos(np.radians(centre[0])) + 180
        ) % 360 - 180

    (north, east), points = scattered(200), scattered(4000)
    radius_km = scale_km * 10 ** random.uniform(-1.3, 0.3, 200)
    places = [Place("p", *each) for each in zip(north, east, radius_km, strict=True)]
    matrix = geo.distance_km(points[0][:, None], points[1][:, None], north, east) <= radius_km
    found = np.zeros(matrix.shape, int)
    np.add.at(found, PlaceIndex(places).join(*points), 1)
    assert matrix.any()
    assert (found == matrix).all()


def test_polygons_have_holes_slopes_and_several_parts():
    triangle = [[12, 48], [13, 48], [12, 49]]  # not closed, as some tools write it
    feature = area("MultiPolygon", [[box(10, 48, 11, 49), box(10.2, 48.2, 10.8, 48.8)], [triangle]])
    y, x = np.random.default_rng(1).uniform([[47.5], [9.5]], [[49.5], [13.5]], (2, 20_000))
    from_centre = np.maximum(abs(x - 10.5), abs(y - 48.5))
    inside = ((from_centre < 0.5) & (from_centre > 0.3)) | ((x > 12) & (y > 48) & (x + y < 61))
    point, _ = PlaceIndex(parse_places(feature, "f")).join(y, x)
    assert sorted(point) == np.flatnonzero(inside).tolist()


def test_a_long_thin_polygon_is_too_fine_for_coarse_positions():
    road, town = (area("Polygon", [box(11, 48, 11.3, north)]) for north in (48.001, 48.1))
    assert too_fine(parse_places(road, "f"), "coarse") == ["yard"]
    assert too_fine(parse_places(town, "f"), "coarse") == []


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        (circle("a", 48, 11, 0), "radius_m"),
        (circle("a", 120, 48, 50), r"give \[longitude, latitude\]"),
        (circle(None, 48, 11, 50), "add the property `name`"),
        (area("LineString", [[11, 48], [12, 48]]), "a LineString is no place"),
        (area("Polygon", [[[11, 48], [12, 48]]]), "three corners"),
        (area("Polygon", [box(-179, 0, 179, 1)]), "split it"),
    ],
)
def test_a_wrong_place_is_named(feature, message):
    with pytest.raises(OdolakeError, match=rf"f: `features\[0\]`: .*{message}"):
        parse_places({"type": "FeatureCollection", "features": [feature]}, "f")
