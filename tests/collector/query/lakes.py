"""Small lakes with known rows, and a record of what a query reads from them."""

import datetime as dt
from collections import Counter

import numpy as np
import pyarrow as pa

from odolake_collector.home import Config, Home
from odolake_collector.lake.signals import SIGNALS, to_arrow
from odolake_collector.lake.table import date_of
from odolake_collector.query import files, query
from odolake_collector.vault import Tenant
from odolake_dbc.series import Series

HOUR_US = 3_600_000_000
START_US = int(dt.datetime(2024, 3, 1, tzinfo=dt.UTC).timestamp()) * 1_000_000
VEHICLES, NAMES = ("va", "vb"), ("Rpm", "Speed")


def new_home(folder, lake="lake", tenants=("acme",)):
    home = Home(folder, Config(lake=lake))
    home.save()
    for name in tenants:
        home.vault.add_tenant(Tenant(name=name, secret=b"secret"))
    return home


def signals_of(home, tenant="acme"):
    return home.table(home.vault.tenant(tenant), SIGNALS)


def upload_hour(table, hour, count):
    """One file, with a row group of `count` random values for each vehicle and signal."""
    time_us = START_US + hour * HOUR_US + np.linspace(0, HOUR_US - 1, count).astype(np.int64)
    random = np.random.default_rng(hour)
    series = [
        Series("can0", "M", name, time_us, random.random(count), np.full(count, origin, np.int32))
        for origin in range(len(VEHICLES))
        for name in NAMES
    ]
    rows = to_arrow(series, {"vehicle": VEHICLES, "stream": ["s", "s"]})
    date = date_of(int(time_us[0]))
    file = table.upload(rows, date, row_group_size=count)
    return file, rows.append_column("date", pa.array([date] * len(rows))).cast(SIGNALS.schema)


def fill(table, hours, count=10):
    """The file of each hour, and all the rows."""
    snapshot = table.snapshot()
    uploaded, rows = zip(*(upload_hour(table, hour, count) for hour in hours), strict=True)
    snapshot.commit(uploaded)
    return dict(zip(hours, uploaded, strict=True)), pa.concat_tables(rows)


def rows_of(home, sql, tenant="acme"):
    return [tuple(row.values()) for row in query(home, tenant, sql).read_all().to_pylist()]


def watch_reads(monkeypatch):
    """Bytes read, by file name."""
    counts, read = Counter(), files._Reader.read

    def counted(self, size):
        content = read(self, size)
        counts[self._place.rpartition("/")[2]] += len(content)
        return content

    monkeypatch.setattr(files._Reader, "read", counted)
    return counts


def name_of(file):
    return file.path.rpartition("/")[2]
