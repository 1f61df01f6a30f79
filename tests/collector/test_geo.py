import h3.api.basic_int as h3
import numpy as np
import pytest

from odolake_collector import geo


@pytest.mark.parametrize("resolution", [0, 1, 5, 8, 9, 12, 15])
def test_cells_of_a_lingering_track_are_those_that_h3_gives_each_point(resolution):
    chance = np.random.default_rng(resolution)
    step_deg = h3.average_hexagon_edge_length(resolution) / 111 / 25
    pentagons = map(h3.cell_to_latlng, h3.get_pentagons(resolution)[::4])
    for start in [(48.1, 11.6), (89.9, 0), (-17, 179.9999), *pentagons]:
        north, east = (start + chance.normal(0, step_deg, (3000, 2)).cumsum(axis=0)).T
        north, east = north.clip(-90, 90), (east + 180) % 360 - 180
        expected = [
            h3.latlng_to_cell(*point, resolution) for point in zip(north, east, strict=True)
        ]
        assert geo.cells_of(north, east, resolution).tolist() == expected
