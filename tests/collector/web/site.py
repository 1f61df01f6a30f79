"""A small fleet in a lake, and ways to ask about it."""

import datetime as dt

from fastapi.testclient import TestClient

from odolake_collector.fleet.tenants import add_tenant
from odolake_collector.ingest.status import Counts
from odolake_collector.lake.catalog import CATALOG, update_catalog
from odolake_collector.web.app import create_app
from odolake_collector.web.tokens import add_token
from odolake_wire.topics import Address
from tests.collector.aggregate.lakes import Lake, at, configure_all, drive, series

ZONE = "America/New_York"
DEVICES = [f"van-{letter}" for letter in "abcdefghijkl"]
MARKUP = '=<img src=x onerror="throw 1"><a href="/x">%{x}</a>'
FIRST_DAY = dt.date(2024, 3, 5)


class Site:
    def __init__(self, lake):
        self.lake, self.home = lake, lake.home
        self.client = TestClient(create_app(self.home))

    def token(self, role="admin", vehicles=(), tenant="acme", **options):
        return add_token(self.home, self.home.vault.tenant(tenant), role, vehicles, **options)[0]

    def get(self, path, token, **filters):
        url = path if path.startswith("/") else f"/api/v1/acme/{path}"
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        filters = {name.rstrip("_"): value for name, value in filters.items()}
        return self.client.get(url, params=filters or None, headers=headers)

    def json(self, path, token, **filters):
        response = self.get(path, token, **filters)
        assert response.status_code == 200, response.text
        return response.json()


def busy_site(folder, location="exact"):
    """Twelve vans drive one road on 5 March. The first two also drive elsewhere that evening, which
    in UTC is the 6th, and report a fault. The tenant `other` has nothing."""
    lake, files = Lake(folder, location, ZONE), []
    for number, device in enumerate(DEVICES):
        data = drive(at("05 14:00"), minutes=3, kmh=55 + number)
        if number < 2:
            time_us = [at("06 02:01")]
            data += drive(at("06 02:00"), minutes=2, latitude=50.0)
            data += [series(f"OBD_DTC_STORED.{name}", time_us, 1) for name in ("Count", "P0171")]
            data.append(series(f"{MARKUP}.{MARKUP}", time_us, 7, MARKUP))
            data.append(series("ODOLAKE_HEALTH.frames_seen", time_us, 1000, "agent"))
            data.append(series("ODOLAKE_HEALTH.frames_dropped", time_us, 20 * number, "agent"))
        files += lake.upload(data, device)
    lake.signals.snapshot().commit(files)
    known = [("CAR", "Speed", "km/h", "speed"), (MARKUP, MARKUP, MARKUP, None)]
    rows = [dict(zip(("message", "signal", "unit", "role"), row, strict=True)) for row in known]
    update_catalog(lake.home.table(lake.tenant, CATALOG), rows)
    configure_all(lake)
    lake.run()
    counts = Counts()
    counts.heard(Address("acme", "van-a"), size=900, backlog=3, key_id=1)
    counts.refused("acme", "broken_seal")
    counts.save(lake.home.vault)
    add_tenant(lake.home, "other")
    return Site(lake)
