"""Which of 10,000 places hold each of a million points: the H3 join against distance matrices."""

import numpy as np

from benchmarks.measure import best_of, report
from odolake_collector import geo
from odolake_collector.aggregate.episodes.places import Place
from odolake_collector.aggregate.episodes.visits import PlaceIndex

SAMPLED = 20  # the haversine matrix takes minutes, so it gets every 20th point
BLOCK = 50  # rows of a matrix at a time, which keeps it in the cache


def scattered(random, count):
    """Over a region of about 110 km by 110 km."""
    return random.uniform(47.6, 48.6, count), random.uniform(10.8, 12.3, count)


def pairs(point, place):
    return np.sort(point.astype(np.int64) << 32 | place)


def by_blocks(count, held):
    found = [
        (start, np.nonzero(held(slice(start, start + BLOCK)))) for start in range(0, count, BLOCK)
    ]
    point = np.concatenate([start + rows for start, (rows, _) in found])
    return point, np.concatenate([columns for _, (_, columns) in found])


def haversine_matrix(north, east, centres, radius_km):
    def held(rows):
        return geo.distance_km(north[rows, None], east[rows, None], *centres) <= radius_km

    return by_blocks(len(north), held)


def product_matrix(north, east, centres, radius_km):
    """The quickest matrix that we know of: cosines by one product of unit vectors."""

    def vectors(latitude, longitude):
        a, b = np.radians(latitude), np.radians(longitude)
        return np.stack([np.cos(a) * np.cos(b), np.cos(a) * np.sin(b), np.sin(a)])

    points, places = vectors(north, east).T.copy(), vectors(*centres)
    least = np.cos(radius_km * 1.001 / geo.EARTH_RADIUS_KM)  # cosines are too blunt for the edge
    point, place = by_blocks(len(north), lambda rows: points[rows] @ places >= least)
    away_km = geo.distance_km(north[point], east[point], centres[0][place], centres[1][place])
    inside = away_km <= radius_km[place]
    return point[inside], place[inside]


def main(points: int = 1_000_000, places: int = 10_000) -> None:
    random = np.random.default_rng(0)
    (north, east), centres = scattered(random, points), scattered(random, places)
    radius_km = random.uniform(0.05, 0.5, places)
    circles = zip(*(each.tolist() for each in (*centres, radius_km)), strict=True)
    listed = [Place(str(number), *circle) for number, circle in enumerate(circles)]

    ours_s, (point, place) = best_of(3, lambda: PlaceIndex(listed).join(north, east))
    sample = north[::SAMPLED], east[::SAMPLED]
    haversine_s, of_sample = best_of(1, lambda: haversine_matrix(*sample, centres, radius_km))
    product_s, of_all = best_of(1, lambda: product_matrix(north, east, centres, radius_km))

    sampled = point % SAMPLED == 0
    assert len(of_sample[0])
    assert np.array_equal(pairs(point[sampled] // SAMPLED, place[sampled]), pairs(*of_sample))
    assert np.array_equal(pairs(point, place), pairs(*of_all))
    work = f"visits, {points:,} points and {places:,} places"
    peer = f"numpy distance matrix (scaled up from 1 point in {SAMPLED})"
    report(work, ours_s, peer, haversine_s * SAMPLED, "s", target=30)
    report(work, ours_s, "numpy product of unit vectors", product_s, "s")


if __name__ == "__main__":
    main()
