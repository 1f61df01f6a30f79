import struct

import h3
import numpy as np
import pytest
from cryptography.exceptions import InvalidTag

from odolake_collector import archive
from odolake_collector.meanings import built_in, signals_of
from odolake_collector.protect import guard_of
from odolake_wire.batch import Batch
from odolake_wire.codec import unpack
from odolake_wire.frames import Frame, Frames
from odolake_wire.samples import Name, Sample, Samples
from tests.collector.harness import (
    DAY,
    SECOND,
    T0,
    Fleet,
    counting,
    drive,
    gnss,
    stored_bytes,
)

VIN = "WVWZZZ1KZ6W612345"


def test_by_default_the_lake_holds_no_device_name_vin_or_exact_position(any_fleet):
    extras = [Sample(T0, Name("gnss", "GNSS", name), 123.25) for name in ("Heading", "Altitude")]
    samples = Samples.concat([gnss([(T0, 48.1372934, 11.5754821)]), Samples.of(extras)])
    frames = Frames.of([*drive(T0), Frame(T0, "can0", 259, b"WVWZ\x01\0\0\0")])
    any_fleet.collect(any_fleet.sealed(Batch(frames, samples, vin=VIN)))
    any_fleet.run("aggregate", "acme")

    stored = {row["signal"] for row in any_fleet.rows()}
    assert stored == {"VehicleSpeed", "Latitude", "Longitude", "Door"}
    assert any_fleet.rows("track") and any_fleet.rows("trips")
    stores = any_fleet.home.lake(any_fleet.tenant), any_fleet.home.archive(any_fleet.tenant)
    everything = stored_bytes(*stores)
    for secret in ("van-one", VIN, "48.137293", "11.575482"):
        assert secret.encode() not in everything
    assert struct.pack("<d", 48.1372934) not in everything
    assert any_fleet.pseudonym().encode() in everything
    log = stored_bytes(stores[0].child("signals/_delta_log"), stores[0].child("signals/_ledger"))
    assert any_fleet.pseudonym().encode() not in log
    assert any_fleet.device().vehicles[0].vin == VIN


def test_a_coarse_position_is_the_centre_of_its_cell(fleet):
    points = [(T0 + n * SECOND, -33.86 + n * 0.004, 151.2 - n * 0.003) for n in range(4)]
    void = [(T0 + 4 * SECOND, 0.0, 0.0), (T0 + 5 * SECOND, 481372934.0, 11.5)]
    fleet.collect(fleet.sealed(Batch(samples=gnss(points + void))))
    centres = [h3.cell_to_latlng(h3.latlng_to_cell(lat, lon, 8)) for _, lat, lon in points]
    assert fleet.values("Latitude") == sorted(lat for lat, _ in centres)
    assert fleet.values("Longitude") == sorted(lon for _, lon in centres)


def test_half_a_position_is_not_stored(fleet):
    lone = Samples.of([Sample(T0, Name("gnss", "GNSS", "Latitude"), 48.1372934)])
    other = Samples.of([Sample(T0, Name("gnss", "GNSS", "Longitude"), 11.5754821)])
    fleet.add("van-two")
    fleet.collect(
        fleet.sealed(Batch(samples=lone)), fleet.sealed(Batch(samples=other), 0, "van-two")
    )
    assert fleet.rows() == []


@pytest.mark.parametrize(("location", "kept"), [("exact", 120), ("none", 0)])
def test_other_policies(tmp_path, location, kept):
    fleet = Fleet.at(tmp_path, location=location)
    frames = Frames.of([*drive(T0), Frame(T0, "can0", 259, b"WVWZ\x01\0\0\0")])
    fleet.collect(fleet.sealed(Batch(frames)))
    assert fleet.values("Longitude") == [115754821 * 1e-7] * kept
    assert (len(fleet.values("VehicleSpeed")), fleet.values("VIN_1")) == (120, [])
    assert bool(fleet.home.archive(fleet.tenant).entries()) == (location == "exact")


def test_a_speed_is_derived_only_where_there_is_none(fleet):
    places = [frame for frame in drive(T0 + DAY, 30) if frame.can_id == 258]
    places[10] = places[10]._replace(data=drive(T0, 1, latitude=48.5)[1].data)  # a 40 km jump
    both, alone = Batch(Frames.of(drive(T0, 30))), Batch(Frames.of(places))
    fleet.collect(fleet.sealed(both, 0), fleet.sealed(alone, 1))
    derived = [row for row in fleet.rows() if row["message"] == "ODOLAKE_DERIVED"]
    assert {row["date"].day for row in derived} == {15}
    assert len(derived) >= 24
    assert np.allclose([row["value"] for row in derived], 36, atol=0.1)


def test_the_user_says_what_a_signal_is(fleet):
    fleet.add("van-one", roles=["plain=Body.VIN_1", "identity=Count.Number"])
    frames = Frames.of([Frame(T0, "can0", 259, bytes(8)), *counting(0).frames.rows()])
    fleet.collect(fleet.sealed(Batch(frames)))
    assert {row["signal"] for row in fleet.rows()} == {"VIN_1", "Door"}


def test_a_new_vin_is_a_new_vehicle_whatever_the_order_of_arrival(fleet):
    fleet.collect(fleet.sealed(counting(0, vin=VIN), 0))
    fleet.collect(fleet.sealed(counting(4, vin="OTHER" + VIN[5:]), 4))
    fleet.collect(*(fleet.sealed(counting(n), n) for n in (1, 5)))
    fleet.collect(fleet.sealed(counting(2, vin=VIN), 2))
    first, second = (vehicle.pseudonym for vehicle in fleet.device().vehicles)
    assert fleet.values(vehicle=first) == list(range(15))
    assert fleet.values(vehicle=second) == list(range(20, 30))


def test_the_archive_opens_only_with_the_vehicles_key(fleet):
    fleet.collect(fleet.sealed(counting(0)))
    store, vehicle = fleet.home.archive(fleet.tenant), fleet.device().vehicles[0]
    [section] = archive.read_bundle(store.get(store.entries()[0].key))
    assert unpack(section.open(vehicle)[0].packed).frames.rows() == counting(0).frames.rows()
    with pytest.raises(InvalidTag):
        section.open(fleet.add("van-two").vehicles[0])


def test_of_the_built_in_signals_only_heading_and_altitude_are_withheld(fleet):
    guard = guard_of(fleet.home.vault, fleet.tenant, fleet.device())
    names = [(message.name, signal.name) for message, signal in signals_of(built_in())]
    assert {name for name in names if not guard.stores(*name)} == {
        (message, signal) for message in ("GNSS", "VDS") for signal in ("Heading", "Altitude")
    }
