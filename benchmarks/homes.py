"""A home that has been in use, and beside it the files that commands are given.

Simulated cars send their batches through a collector, so it has an archive and small files too.
"""

import datetime as dt
import json
from contextlib import closing
from dataclasses import dataclass
from functools import cache

import numpy as np

from benchmarks import batches
from benchmarks.collecting import Collecting, enrol, sealed
from benchmarks.programs import run
from odolake_agent.counters import Counters
from odolake_agent.spool.entry import Entry
from odolake_agent.spool.spool import Spool
from odolake_collector.fleet.tenants import add_tenant
from odolake_collector.home import Config, Home
from odolake_collector.web.tokens import add_token
from odolake_sim.vehicle import DBC_PATH, can_frames, simulate, write_candump
from odolake_wire.frames import Frames

FIRST_DAY = dt.datetime.now(dt.UTC).date() - dt.timedelta(5)  # retention counts from today
_FIRST_US = (FIRST_DAY - dt.date(1970, 1, 1)).days * 86_400_000_000
_ROUTES = 3
_PROFILE = "resolution_ms = 1\ncan = [{every_s = 1, on_change = true}]\n"
_RULES = '[[rule]]\nname = "speeding"\nsignal = "speed"\nabove = 60\nfor_s = 5\n'
_ASKED = {"message": "MOTION", "signal": ["VehicleSpeed"], "aggregation": ["avg", "median", "max"]}
_DETAILS = {"trip_identifier": {"message": "MOTION"}, "aggregations": [_ASKED]}
_SUMMARY = {
    "config": {
        "date": {"mode": "specific_period", "start_date": "2024-01-01", "end_date": "2099-12-31"},
        "trip": {"trip_gap_min": 10, "trip_min_length_min": 1},
    },
    "device_clusters": [{"devices": [], "cluster": "cars"}],
    "cluster_details": [{"clusters": ["cars"], "details": _DETAILS}],
}


@dataclass(frozen=True)
class Size:
    devices: int
    driven: int  # of those devices
    days: int
    growth: int  # how many times the small home it is

    @classmethod
    def pair(cls, driven):
        """The second has ten times the devices, and ten times the vehicle-days."""
        return cls(10 * driven, driven, 2, 1), cls(100 * driven, 5 * driven, 4, 10)


@cache
def _car(seed, days):
    return can_frames(simulate(seed, _FIRST_US, days)).frames


@cache
def _trips(seed, days):
    """Each trip's packed batches."""
    frames = _car(seed, days)
    edges = [0, *(np.flatnonzero(np.diff(frames.time_us) > 600e6) + 1).tolist(), len(frames)]
    return [batches.packed(frames.take(part)) for part in map(slice, edges, edges[1:])]


def _drive(home, devices, size):
    """All drive each trip at once, so that each day has several commits."""
    cars = [({address: devices[address]}, n % _ROUTES) for n, address in enumerate(devices)]
    with Collecting(home, devices) as collector:
        for trip in range(2 * size.days):
            messages = {}
            for device, seed in cars[: size.driven]:
                messages |= sealed(device, _trips(seed, size.days)[trip])
            collector.store(messages)


def _write_files(folder, size):
    random = np.random.default_rng(0)
    places = [
        {
            "type": "Feature",
            "properties": {"name": f"place {number}", "radius_m": 700},
            "geometry": {"type": "Point", "coordinates": [east, north]},
        }
        for number, (east, north) in enumerate(_centre() + random.normal(0, 0.1, (size.devices, 2)))
    ]
    new = "".join(f"new-{number},{DBC_PATH},can0\n" for number in range(size.devices))
    requests = (json.dumps({"device": f"van-{n}"}) for n in range(size.devices // 10))
    for name, text in {
        "places.geojson": json.dumps({"type": "FeatureCollection", "features": places}),
        "aggregations.json": json.dumps(_SUMMARY),
        "rules.toml": _RULES,
        "profile.toml": _PROFILE,
        "devices.csv": f"device,dbc,can\n{new}",
        "requests.jsonl": "\n".join(requests),
        "car.dbc": DBC_PATH.read_text(),
        "corrected.dbc": DBC_PATH.read_text().replace("(0.4,0)", "(0.39,0)"),
    }.items():
        (folder / name).write_text(text)
    day = _car(_ROUTES, 1)
    days = [day.shifted(-n * 86_400_000_000) for n in range(2 * size.growth, 0, -1)]
    write_candump(Frames.concat(days), folder / "drive.log")


def _centre():
    states = simulate(0, _FIRST_US).states
    return np.array([states.longitude.mean(), states.latitude.mean()])


def _fill_spool(path, count):
    packed = _trips(0, 2)[0][0]
    with closing(Spool(path, None, Counters())) as spool:
        spool.add([Entry(bytes(16), n, packed, 1, 0, refusal="malformed") for n in range(count)])


def build(folder, size, broker_port):
    """Returns the names that commands need: a pseudonym, a trip and a token."""

    def odolake(*arguments):
        return run("odolake", *arguments, folder=folder).output

    # With `embedded_port`, the broker that listens there is used, and `broker init` still works.
    home = Home(folder / "home", Config(embedded_port=broker_port))
    home.save()
    devices = enrol(home, "acme", size.devices, DBC_PATH)
    for number in range(size.devices // 10):
        add_tenant(home, f"idle-{number}")
    tokens = [add_token(home, home.vault.tenant("acme"), "viewer")[0] for _ in devices]
    _drive(home, devices, size)
    _write_files(folder, size)
    odolake("aggregate", "acme")
    for number in (0, 1):
        odolake("device", "add", "acme", f"van-{number}", "--out", f"van-{number}")
    _fill_spool(folder / "van-1/spool.acme.van-1.db", 100 * size.devices)
    vehicle = next(iter(devices.values())).vehicles[0].pseudonym
    query = f"SELECT min(trip_id) FROM trips WHERE vehicle = '{vehicle}'"
    return {
        "vehicle": vehicle,
        "trip": odolake("sql", "acme", query, "--format", "csv").split()[-1].strip('"'),
        "token": tokens[0],
    }
