"""`odolake aggregate --config` against a pandas loop over the same data in the CANedge layout,
and one late batch against a full run in a lake ten times the size. The data is synthetic."""

import datetime as dt
import json
import os

import numpy as np
import pandas as pd
from deltalake import DeltaTable

from benchmarks.measure import best_of, report
from benchmarks.programs import isolate, run, scratch
from odolake_collector.aggregate.settings import stored
from odolake_collector.home import Home
from odolake_collector.lake.signals import COMPACT_PARQUET, SIGNALS, to_arrow
from odolake_collector.upkeep.compact import GROUP_ROWS
from odolake_collector.vault import Device, Tenant, Vehicle
from odolake_dbc.role import Role
from odolake_dbc.series import Series

FIRST_DAY = dt.date(2024, 3, 4)
HOURS, SAMPLES, STEP_US = (7, 12, 17), 30 * 60 * 5, 200_000
VEHICLES_A_FILE = 50
DELTAS = ["delta_sum", "delta_sum_pos", "delta_sum_neg"]
ASKED = {  # each message's signal, and its functions
    "CAN2_speed": ("Speed", ["min", "max", "avg", "median", "sum", "first", "last", *DELTAS]),
    "CAN2_odo": ("Distance", ["delta_sum", "last"]),
    "CAN2_altitude": ("Altitude", ["delta_sum_pos", "delta_sum_neg", "median"]),
}
PANDAS = {
    **{name: getattr(pd.Series, name) for name in ("min", "max", "median", "sum")},
    "avg": pd.Series.mean,
    "first": lambda values: values.iloc[0],
    "last": lambda values: values.iloc[-1],
    "delta_sum": lambda values: values.diff().sum(),
    "delta_sum_pos": lambda values: (steps := values.diff())[steps > 0].sum(),
    "delta_sum_neg": lambda values: (steps := values.diff())[steps < 0].sum(),
}


def trip(random, date, hour, samples=SAMPLES):
    start = dt.datetime.combine(date, dt.time(hour), dt.UTC).timestamp() + random.integers(1800)
    time_us = int(start * 1e6) + np.arange(samples) * STEP_US + random.integers(0, 8, samples) * 50
    speed = (50 + 30 * np.sin(np.cumsum(random.normal(0, 0.01, samples)))).round(1)
    altitude = (400 + np.cumsum(random.normal(0, 0.1, samples))).round(1)
    values = speed, np.cumsum(speed / 18).round(), altitude
    return time_us, dict(zip(ASKED, values, strict=True))


def as_series(trips, origin):
    time_us = np.concatenate([times for times, _ in trips])
    origins = np.full(len(time_us), origin, np.int32)
    return [
        Series("2", name, signal, time_us, np.concatenate([v[name] for _, v in trips]), origins)
        for name, (signal, _) in ASKED.items()
    ]


class Fleet:
    """A lake whose files are sorted by vehicle, as compaction leaves them."""

    def __init__(self, folder, vehicles, days, canedge=None):
        self.home, self.random = Home.open(folder), np.random.default_rng(0)
        self.home.vault.add_tenant(tenant := Tenant(name="fleet", secret=os.urandom(32)))
        self.signals = self.home.table(tenant, SIGNALS)
        self.vehicles = [f"v{number:016x}" for number in range(vehicles)]
        roles = (Role("speed", "CAN2_speed", "Speed"),)
        for name in self.vehicles:
            owned = (Vehicle(pseudonym=name, archive_key=b""),)
            device = Device(name=name, shard=0, keys={}, vehicles=owned, roles=roles)
            self.home.vault.add_device("fleet", device)
        dates = [FIRST_DAY + dt.timedelta(day) for day in range(days)]
        for date in dates:
            for first in range(0, vehicles, VEHICLES_A_FILE):
                series = []
                for origin in range(first, min(first + VEHICLES_A_FILE, vehicles)):
                    trips = [trip(self.random, date, hour) for hour in HOURS]
                    series += as_series(trips, origin)
                    if canedge:
                        write_canedge(canedge / self.vehicles[origin], date, trips)
                self.commit(series, date)
        self.config = folder / "aggregations.json"
        self.config.write_text(json.dumps(configuration(dates)))

    def commit(self, series, date):
        labels = {"vehicle": self.vehicles, "stream": ["s"] * len(self.vehicles)}
        options = {**COMPACT_PARQUET, "row_group_size": GROUP_ROWS}
        file = self.signals.upload(to_arrow(series, labels), date, **options)
        self.signals.snapshot().commit([file])

    def add_late_batch(self):
        self.commit(as_series([trip(self.random, FIRST_DAY, HOURS[0], 25)], 0), FIRST_DAY)

    def forget_config(self):
        stored.save(self.home, "fleet", stored.SUMMARY, None)
        self.aggregate()

    def aggregate(self, *options):
        """Runs the whole command, and returns its peak memory in MB."""
        environment = {"ODOLAKE_HOME": str(self.home.folder)}
        return run("odolake", "aggregate", "fleet", *options, env=environment).peak_mb

    def summary(self):
        rows = DeltaTable(self.home.folder / "lake/fleet/tripsummary").to_pandas(
            engine="datafusion"
        )
        return ordered(rows.assign(TripStart=rows.TripStart.dt.tz_localize(None)))


def configuration(dates):
    period = {"mode": "specific_period", "start_date": str(dates[0]), "end_date": str(dates[-1])}
    asked = [{"message": m, "signal": [s], "aggregation": f} for m, (s, f) in ASKED.items()]
    details = {"trip_identifier": {"message": "CAN2_speed"}, "aggregations": asked}
    return {
        "config": {"date": period, "trip": {"trip_gap_min": 10, "trip_min_length_min": 1}},
        "device_clusters": [{"devices": [], "cluster": "cars"}],
        "cluster_details": [{"clusters": ["cars"], "details": details}],
    }


def write_canedge(device, date, trips):
    for message, (signal, _) in ASKED.items():
        (folder := device / message / f"{date:%Y/%m/%d}").mkdir(parents=True)
        for number, (time_us, values) in enumerate(trips):
            frame = pd.DataFrame({"t": time_us.view("M8[us]"), signal: values[message]})
            frame.to_parquet(folder / f"{number:08}.parquet", index=False)


def pandas_loop(canedge):
    """Reads each file once. Its import of pandas is not timed, and it writes nothing."""
    rows = []
    for folder in sorted(canedge.glob("*/CAN2_speed/*/*/*")):
        device, _, *day = folder.relative_to(canedge).parts
        frames = {
            message: pd.concat(
                map(pd.read_parquet, sorted(canedge.joinpath(device, message, *day).iterdir()))
            )
            for message in ASKED
        }
        times = frames["CAN2_speed"].t
        numbers = (times.diff() > pd.Timedelta(minutes=10)).cumsum()
        for start, end in times.groupby(numbers).agg(["min", "max"]).itertuples(index=False):
            if end - start < pd.Timedelta(minutes=1):
                continue
            for message, (signal, functions) in ASKED.items():
                part = frames[message][frames[message].t.between(start, end)]
                span = len(part), (part.t.max() - part.t.min()).total_seconds()
                rows += [
                    (device, start, signal, f, PANDAS[f](part[signal]), *span) for f in functions
                ]
    return pd.DataFrame(rows, columns=[*KEYS, *NUMBERS])


KEYS = ["DeviceID", "TripStart", "Signal", "Aggregation"]
NUMBERS = ["SignalValue", "SignalCount", "Duration"]


def ordered(rows):
    return rows[[*KEYS, *NUMBERS]].sort_values(KEYS, ignore_index=True)


def main(vehicles: int = 50, days: int = 7) -> None:
    isolate()
    with scratch() as folder:
        canedge = folder / "canedge"
        fleet = Fleet(folder / "small", vehicles, days, canedge)
        options = "--config", fleet.config
        ours_s, _ = best_of(3, lambda: fleet.aggregate(*options), fleet.forget_config)
        peer_s, expected = best_of(2, lambda: pandas_loop(canedge))
        pd.testing.assert_frame_equal(
            fleet.summary(), ordered(expected), check_dtype=False, rtol=1e-9
        )
        work = f"trip summary command, {vehicles} vehicles for {days} days"
        report(f"{work}, other tables current", ours_s, "pandas loop", peer_s, "s", target=10)
        all_s, small_mb = best_of(2, lambda: fleet.aggregate("--rebuild"))
        report(f"{work}, making all other tables too", all_s, "pandas loop", peer_s, "s")

        fleet = Fleet(folder / "large", 10 * vehicles, days)
        fleet.aggregate("--config", fleet.config)
        late_s, _ = best_of(3, fleet.aggregate, fleet.add_late_batch)
        incremental = fleet.summary()
        full_s, large_mb = best_of(1, lambda: fleet.aggregate("--rebuild"))
        pd.testing.assert_frame_equal(incremental, fleet.summary(), check_exact=True)
        work = f"command after one late batch, {10 * vehicles} vehicles"
        report(work, late_s, "full run", full_s, "s", target=20)
        work = f"peak memory of a full run, {10 * vehicles} vehicles"
        report(work, large_mb, f"{vehicles} vehicles", small_mb, "MB")


if __name__ == "__main__":
    main()
