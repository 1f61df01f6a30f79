"""Small lakes, written directly, and drives whose truth is known."""

import datetime as dt

import msgspec
import numpy as np
import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder

from odolake_collector import geo
from odolake_collector.aggregate.run import aggregate
from odolake_collector.aggregate.settings.configure import configure
from odolake_collector.aggregate.tables import DERIVED, RUNS
from odolake_collector.home import Config, Home
from odolake_collector.lake.signals import SIGNALS, by_day, to_arrow
from odolake_collector.lake.table import date_of
from odolake_collector.vault import Device, Tenant, Vehicle
from odolake_dbc.role import Role
from odolake_dbc.series import Series

S = 1_000_000
KM_PER_DEGREE = np.radians(geo.EARTH_RADIUS_KM)
FAST = {"name": "fast", "signal": "speed", "above": 50, "clear": 20, "for_s": 10}
ROLES = (
    Role("speed", "CAR", "Speed"),
    Role("speed", "GNSS", "Speed", factor=3.6, valid="Valid"),
    Role("speed", "ODOLAKE_DERIVED", "Speed"),
    Role("latitude", "GNSS", "Latitude", valid="Valid"),
    Role("longitude", "GNSS", "Longitude", valid="Valid"),
    Role("odometer", "CAR", "Odometer"),
    Role("engine_speed", "CAR", "Rpm"),
    Role("fuel_rate", "CAR", "Fuel"),
    Role("mass_air_flow", "CAR", "Air"),
    Role("battery_voltage", "CAR", "Volts"),
    Role("battery_current", "CAR", "Amps"),
)


def at(text):
    """Microseconds of a UTC time in March 2024, such as '05 08:00'."""
    return int(dt.datetime.fromisoformat(f"2024-03-{text}+00:00").timestamp()) * S


def us(moment):
    return None if moment is None else round(moment.timestamp() * S)


def series(name, time_us, value, source="can0"):
    time_us = np.asarray(time_us, np.int64)
    value = np.broadcast_to(np.asarray(value, float), time_us.shape).copy()
    return Series(source, *name.split("."), time_us, value, np.zeros(len(time_us), np.int32))


def seconds(start_us, count):
    return start_us + np.arange(count) * S


def drive(start_us, minutes=10, kmh=60, latitude=48.0):
    """Due north, with 20 s ramps. It covers `km(minutes, kmh)`."""
    elapsed = np.arange(minutes * 60 + 1)
    speed = kmh * np.minimum(1, np.minimum(elapsed, elapsed[::-1]) / 20)
    covered = np.r_[0, np.cumsum(speed[1:] + speed[:-1])] / 7200
    times = start_us + elapsed * S
    return [
        series("CAR.Speed", times, speed),
        series("GNSS.Latitude", times, latitude + covered / KM_PER_DEGREE, "gnss"),
        series("GNSS.Longitude", times, 11.0, "gnss"),
    ]


def km(minutes=10, kmh=60):
    return kmh * (minutes * 60 - 20) / 3600


def cut(data, start_us, end_us):
    return [each.take((each.time_us >= start_us) & (each.time_us < end_us)) for each in data]


def without(data, start_us, end_us):
    return [each.take((each.time_us < start_us) | (each.time_us >= end_us)) for each in data]


def summary_config(signals=("Speed",), functions=("avg", "median"), message="CAR", **date):
    date = date or {"mode": "specific_period", "start_date": "2024-03-01", "end_date": "2024-03-31"}
    aggregation = {"message": message, "signal": list(signals), "aggregation": list(functions)}
    details = {"trip_identifier": {"message": message}, "aggregations": [aggregation]}
    return {
        "config": {"date": date, "trip": {"trip_gap_min": 10, "trip_min_length_min": 1}},
        "device_clusters": [{"devices": [], "cluster": "cars"}],
        "cluster_details": [{"clusters": ["cars"], "details": details}],
    }


def circle(name, latitude, longitude, radius_m):
    geometry = {"type": "Point", "coordinates": [longitude, latitude]}
    properties = {"name": name, "radius_m": radius_m}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def busy_days(random, midnight_us):
    """Drives around two midnights, with stops of every kind between them, and trouble codes."""
    data = []
    for start_us in (midnight_us - 3000 * S, midnight_us + 86_000 * S):
        for _ in range(4):
            minutes = int(random.choice([2, 8, 45]))
            speed, *position = drive(start_us, minutes, random.uniform(55, 90))
            data += [each.take(slice(0, None, 5)) for each in (speed, *position)]
            data.append(series("CAR.Rpm", speed.time_us[::5], 900))
            codes = {"Count": 1, random.choice(["P0171", "P0420"]): 1}
            data += [series(f"OBD_DTC_STORED.{c}", [start_us], n, "obd") for c, n in codes.items()]
            start_us += (minutes * 60 + int(random.choice([30, 290, 420, 700, 2400]))) * S
    return data


def configure_all(lake):
    lake.configure(summary_config(), {"rule": [FAST]}, [circle("depot", 48, 11, 1500)])


class Lake:
    """A tenant `acme`, whose device NAME has the pseudonym vNAME reversed."""

    def __init__(self, folder, location="exact", timezone="UTC", url="lake", roles=ROLES):
        self.home, self.roles = Home(folder, Config(lake=url)), roles
        self.home.save()
        tenant = Tenant(name="acme", secret=b"s" * 32, location=location, timezone=timezone)
        self.home.vault.add_tenant(tenant)
        self.signals = self.home.table(tenant, SIGNALS)

    @property
    def tenant(self):
        return self.home.vault.tenant("acme")

    def vehicle(self, device):
        pseudonym = f"v{device[::-1]}"
        if not self.home.vault.find_device("acme", device):
            vehicles = (Vehicle(pseudonym=pseudonym, archive_key=b""),)
            record = Device(name=device, shard=0, keys={}, vehicles=vehicles, roles=self.roles)
            self.home.vault.add_device("acme", record)
        return pseudonym

    def arrow(self, data, device):
        return to_arrow(data, {"vehicle": [self.vehicle(device)], "stream": ["s"]})

    def upload(self, data, device="car"):
        return [
            self.signals.upload(self.arrow(part, device), date_of(day_us))
            for day_us, part in by_day(data)
        ]

    def add(self, data, device="car"):
        files = self.upload(data, device)
        self.signals.snapshot().commit(files)
        return files

    def remove(self, files, data_change=True):
        self.signals.snapshot().commit(remove=files, data_change=data_change)
        self.signals.store.delete(file.path for file in files)

    def change_tenant(self, **fields):
        self.home.vault.update_tenant("acme", lambda t: msgspec.structs.replace(t, **fields))

    def configure(self, summary=None, rules=None, places=None, **options):
        places = places and {"type": "FeatureCollection", "features": places}
        contents = {
            "aggregations.json": summary and msgspec.json.encode(summary),
            "rules.toml": rules and msgspec.toml.encode(rules),
            "places.geojson": places and msgspec.json.encode(places),
        }
        for name, content in contents.items():
            (self.home.folder / name).write_bytes(content or b"")
        paths = [content and self.home.folder / name for name, content in contents.items()]
        return configure(self.home, self.tenant, *paths, **options)

    def run(self, **options):
        return aggregate(self.home, "acme", **options)

    def rows(self, name):
        return rows_of(self.home, "acme", name)

    def fresh(self, name):
        self.run()
        return self.rows(name)

    def tables(self):
        return {spec.name: self.rows(spec.name) for spec in DERIVED if spec is not RUNS}


def rows_of(home, tenant, name):
    """As deltalake reads them, with none of our code."""
    store = home.lake(home.vault.tenant(tenant)).child(name)
    delta = DeltaTable(store.url, storage_options=store.delta_options())
    rows = pa.table(QueryBuilder().register("t", delta).execute("select * from t").read_all())
    order = [c for c in rows.column_names if c in ("vehicle", "DeviceID")]
    order += [f.name for f in rows.schema if pa.types.is_temporal(f.type)]
    return sorted(rows.to_pylist(), key=lambda row: ([str(row[c]) for c in order], str(row)))
