"""Places, as circles and polygons, and reading them from GeoJSON."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import h3.api.basic_int as h3
import msgspec
import numpy as np

from odolake_collector import geo
from odolake_collector.vault.records import COARSE_RESOLUTION
from odolake_wire.errors import OdolakeError

Ring = tuple[tuple[float, float], ...]  # longitude and latitude, as GeoJSON has them

MOST_PLACES = 200_000
WIDEST_KM = 2000
# A narrower place can lie between the centres of cells, where `coarse` would never see a visit.
COARSE_RADIUS_M = 600
_COARSE_AREA_KM2 = h3.average_hexagon_area(COARSE_RESOLUTION)


class Place(msgspec.Struct, frozen=True, array_like=True):
    """A circle; or, with `rings`, a polygon and a circle around it. A name may have several."""

    name: str
    latitude: float
    longitude: float
    radius_km: float
    rings: tuple[Ring, ...] = ()


class _Geometry(msgspec.Struct):
    type: str
    coordinates: Any = None


class _Feature(msgspec.Struct):
    geometry: _Geometry
    properties: dict[str, Any] | None = None
    id: str | int | None = None


def parse_places(document: Any, origin: str) -> list[Place]:
    kind = document.get("type") if isinstance(document, dict) else None
    features = [document] if kind == "Feature" else kind and document.get("features")
    if not isinstance(features, list):
        raise OdolakeError(f"{origin} holds no features; give a GeoJSON FeatureCollection")
    if len(features) > MOST_PLACES:
        raise OdolakeError(f"{origin} has {len(features)} places; the limit is {MOST_PLACES}")
    places: list[Place] = []
    for index, feature in enumerate(features):
        try:
            places += _places(msgspec.convert(feature, _Feature))
        except (msgspec.ValidationError, ValueError) as error:
            raise OdolakeError(f"{origin}: `features[{index}]`: {error}") from error
    return places


def too_fine(places: Sequence[Place], location: str) -> list[str]:
    """The names of the places that the policy's positions cannot tell a visit to."""
    if location != "coarse":
        return [] if location == "exact" else [place.name for place in places]
    fit: Counter[str] = Counter()
    for place in places:
        fit[place.name] += _fits_coarse(place)
    return [name for name, count in fit.items() if not count]


def _fits_coarse(place: Place) -> bool:
    if not place.rings:
        return place.radius_km * 1000 >= COARSE_RADIUS_M
    east, north = np.radians(np.array(place.rings[0]).T) * geo.EARTH_RADIUS_KM
    east = east * math.cos(math.radians(place.latitude))
    area_km2 = abs(east[:-1] @ north[1:] - east[1:] @ north[:-1]) / 2
    mean_width_km = 4 * area_km2 / max(np.hypot(np.diff(east), np.diff(north)).sum(), 1e-9)
    return bool(area_km2 >= _COARSE_AREA_KM2 and mean_width_km >= math.sqrt(_COARSE_AREA_KM2))


def _places(feature: _Feature) -> Iterator[Place]:
    properties = {key.lower(): value for key, value in (feature.properties or {}).items()}
    name, geometry = properties.get("name", feature.id), feature.geometry
    if name is None or name == "":
        raise ValueError("it has no name; add the property `name`")
    if geometry.type == "Point":
        radius_m = msgspec.convert(properties.get("radius_m", 0), float, strict=False)
        if not 0 < radius_m <= WIDEST_KM * 500:
            raise ValueError(f"give a Point the property `radius_m`, up to {WIDEST_KM * 500}")
        longitude, latitude = _position(geometry.coordinates)
        yield Place(str(name), latitude, longitude, radius_m / 1000)
    elif geometry.type in ("Polygon", "MultiPolygon"):
        several = [geometry.coordinates] if geometry.type == "Polygon" else geometry.coordinates
        for polygon in msgspec.convert(several, list[list[list[Any]]]):
            yield _polygon(str(name), [tuple(map(_position, ring)) for ring in polygon])
    else:
        raise ValueError(f"a {geometry.type} is no place; use a Point, Polygon or MultiPolygon")


def _polygon(name: str, rings: list[Ring]) -> Place:
    if not rings or any(len(set(ring)) < 3 for ring in rings):
        raise ValueError("give each ring of a polygon three corners or more")
    corners = np.concatenate(rings)
    (west, south), (east, north) = corners.min(0).tolist(), corners.max(0).tolist()
    latitude, longitude = (south + north) / 2, (west + east) / 2
    box = np.array([south, north]), east
    radius_km = float(geo.distance_km(latitude, longitude, *box).max()) * 1.01
    if radius_km > WIDEST_KM / 2 or east - west > 180:
        raise ValueError(f"it is wider than {WIDEST_KM} km or crosses longitude 180; split it")
    closed = tuple(ring if ring[0] == ring[-1] else (*ring, ring[0]) for ring in rings)
    return Place(name, latitude, longitude, radius_km, closed)


def _position(coordinates: Any) -> tuple[float, float]:
    numbers = msgspec.convert(coordinates, list[float])
    if len(numbers) < 2 or not (abs(numbers[0]) <= 180 and abs(numbers[1]) <= 90):
        raise ValueError(f"{numbers} is no position; give [longitude, latitude] in degrees")
    return numbers[0], numbers[1]
