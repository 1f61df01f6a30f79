import time

import msgspec
import pytest

from odolake_collector import audit
from odolake_collector.vault import Vehicle
from odolake_collector.web import tokens
from tests.collector.aggregate.lakes import Lake, at, drive
from tests.collector.harness import Fleet, stored_bytes
from tests.collector.web.site import DEVICES, Site, busy_site

PARTNERS = {"cells", "faults", "pages/map", "pages/faults"}
WHOLE_FLEETS = {"runs", "pages/pipeline"}


@pytest.fixture(scope="module")
def routes(site, admin):
    """Every route of the schema, as its template and as a path about van-a."""
    vehicle = site.lake.vehicle("van-a")
    trip_id = site.json("trips", admin, vehicle=vehicle)[0]["trip_id"]
    templates = [p for p in site.json("/openapi.json", None)["paths"] if p != "/api/v1/session"]
    assert len(templates) > 20
    paths = [p.removeprefix("/api/v1/{tenant}/") for p in templates]
    paths = [p.format(vehicle=vehicle, trip_id=trip_id) for p in paths]
    return [p + "?message=CAR&signal=Speed" * ("plot" in p) for p in paths]


def test_nothing_opens_without_a_valid_token(site, admin, routes, monkeypatch):
    revoked, expiring = site.token(), site.token(days=1)
    assert all(site.get("trips", token).status_code == 200 for token in (revoked, expiring))
    tokens.revoke_token(site.home, "acme", revoked)
    tomorrow_s = time.time() + 86_401
    monkeypatch.setattr(tokens.time, "time", lambda: tomorrow_s)
    wrong = admin[:-1] + ("0" if admin[-1] != "0" else "1")
    for token in (None, "odl_../x", wrong, admin.replace("acme", "other"), revoked, expiring):
        for path in [*routes, "nonsense", "trips?limit=x", "/api/v1/session"]:
            assert site.get(path, token).status_code == 401, (token, path)


def test_another_tenants_token_learns_nothing(site, routes):
    token = site.token(tenant="other")
    for path in [*routes, "nonsense", "trips?limit=x"]:
        real, unreal = (site.get(f"/api/v1/{name}/{path}", token) for name in ("acme", "nobody"))
        assert real.status_code == 404
        assert (real.content, real.headers) == (unreal.content, unreal.headers)


@pytest.mark.parametrize(
    ("role", "vehicles"),
    [("admin", []), ("viewer", []), ("admin", ["van-a"]), ("viewer", ["van-a"]), ("partner", [])],
)
def test_each_role_on_every_route(site, routes, role, vehicles):
    token, seen = site.token(role, vehicles), ""
    for path in routes:
        response = site.get(path, token)
        refused = path not in PARTNERS if role == "partner" else vehicles and path in WHOLE_FLEETS
        assert response.status_code == (403 if refused else 200), (path, response.text)
        assert response.headers["Cache-Control"] == "no-store"
        seen += response.text
    visible = [] if role == "partner" else vehicles or DEVICES
    assert [name for name in DEVICES if site.lake.vehicle(name) in seen] == visible
    assert [name for name in DEVICES if name in seen] == (visible if role == "admin" else [])


def test_an_owner_cannot_name_another_vehicle(site, routes):
    token, theirs = site.token("viewer", ["van-c"]), site.lake.vehicle("van-a")
    for path in (path for path in routes if theirs in path):
        real, unreal = site.get(path, token), site.get(path.replace(theirs, "vnone"), token)
        assert (real.status_code, real.text) == (404, unreal.text)
    assert site.json("signals", token, vehicle=theirs) == []
    assert site.json("tripsummary", token, DeviceID=theirs) == []
    assert site.get("trips", token, device="van-c").status_code == 403
    cells, (trip,) = site.json("cells", token, resolution=8), site.json("trips", token)
    assert {cell["vehicles"] for cell in cells} == {1}
    assert sum(cell["distance_km"] for cell in cells) == pytest.approx(trip["distance_km"], 1e-4)


def test_a_partner_sees_the_faults_it_was_granted(site):
    token, granted = site.token("partner", ["van-b", "van-c"]), site.lake.vehicle("van-b")
    assert [fault["vehicle"] for fault in site.json("faults", token)] == [granted]
    assert site.json("faults", token, vehicle=site.lake.vehicle("van-a")) == []
    assert site.json("pages/faults", token)["codes"][0]["vehicles"] == 1
    assert site.json("pages/faults", token, q="van-b")["total"] == 0


def test_a_token_stays_with_its_owner_and_nothing_outlives_the_data(tmp_path):
    site = Site(Lake(tmp_path))
    files = site.lake.add(drive(at("05 08:00"), minutes=2), "van-a")
    site.lake.run()
    old, owner, viewer = site.lake.vehicle("van-a"), site.token("viewer", ["van-a"]), site.token()
    paths = ["trips", "cells", "pages/map", "pages/fleet", "pages/pipeline"]
    assert all("distance_km" in site.get(path, viewer).text for path in paths[:4])
    assert len(site.json("trips", owner)) == 1
    new = (Vehicle(pseudonym="vnew", archive_key=b""),)
    site.home.vault.update_device(
        "acme", "van-a", lambda d: msgspec.structs.replace(d, vehicles=new)
    )
    site.lake.remove(files)
    site.lake.run()
    assert site.json("pages/fleet", owner)["vehicles"] == []
    assert old.encode() not in stored_bytes(site.home.vault.store)
    cache = site.client.app.state.site.lakes.cache
    assert cache.bytes
    site.client.app.state.site.lakes.forget_outdated()
    assert cache.bytes == 0
    assert not any(old in site.get(path, viewer).text for path in paths)
    assert site.json("pages/map", viewer)["features"] == []


def test_an_erased_vehicle_is_gone_from_a_running_server(tmp_path):
    site = busy_site(tmp_path / "home")
    gone, admin, partner = (
        site.lake.vehicle("van-a"),
        site.token(),
        site.token("partner", ["van-a"]),
    )
    paths = ["trips", "track", "signals", "pages/fleet", "pages/faults", "pages/completeness"]
    assert all(gone in site.get(path, admin).text for path in paths)
    assert site.json("cells", partner) and site.json("faults", partner)
    for device in DEVICES[:3]:  # which leaves nine
        Fleet(site.home).run("erase", "acme", device, "--yes")
    assert all(gone not in str(site.json(path, admin)) for path in paths)
    assert site.json("cells", partner) == site.json("faults", partner) == []
    assert site.json("pages/map", admin, south=49.5)["features"] == []


def test_looking_up_names_is_audited_once(site):
    def lookups():
        return [e for e in audit.entries(site.home, "acme") if e["action"] == "device_names_shown"]

    before, token = len(lookups()), site.token()
    site.json("pages/fleet", site.token("viewer"))
    assert len(lookups()) == before
    site.json("pages/fleet", token), site.json("trips", token)
    assert len(lookups()) == before + 1
    assert lookups()[-1]["token"] == tokens.find_token(site.home, token)[1].id


def test_token_commands(tmp_path):
    fleet = Fleet.at(tmp_path)
    add = "token", "add", "acme", "--role"
    secret = fleet.run(
        *add, "viewer", "--vehicle", fleet.pseudonym(), "--days", 3, "--label", "Own"
    )
    assert tokens.find_token(fleet.home, secret.removesuffix("\n"))
    assert secret.strip()[-48:].encode() not in stored_bytes(fleet.home.vault.store)
    name, role, state, _, *rest = fleet.run("token", "list", "acme").strip().split("\t")
    assert [role, state, *rest] == ["viewer", "valid", "van-one", "Own"]
    fleet.run("token", "revoke", "acme", name)
    assert "revoked" in fleet.run("token", "list", "acme")
    actions = [entry["action"] for entry in audit.entries(fleet.home, "acme")]
    assert actions[-2:] == ["token_added", "token_revoked"]
    assert "no such token" in fleet.run("token", "revoke", "acme", "../x", fails=True)
    # An unset shell variable must not open the whole fleet.
    for vehicle, words in (("van-two", "no device"), ("", "is empty")):
        assert words in fleet.run(*add, "viewer", "--vehicle", vehicle, fails=True)
    assert "--grant" in fleet.run(*add, "partner", "--vehicle", "van-one", fails=True)
    assert "--vehicle" in fleet.run(*add, "viewer", "--grant", "van-one", fails=True)
