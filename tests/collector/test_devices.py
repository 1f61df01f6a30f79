import json

import msgspec
import pytest

from odolake_collector.ingest.limits import Limits
from odolake_wire.agent_config import AgentConfig
from odolake_wire.batch import Batch
from odolake_wire.frames import Frames
from odolake_wire.samples import Name, Sample, Samples
from odolake_wire.settings import load_settings
from tests.collector.harness import DBC, T0, Fleet, Running, counting, drive, stored_bytes, verdicts


def test_the_list_has_contact_backlog_and_losses_and_pseudonyms_only_on_request(fleet):
    fleet.add("silent")
    counters = {"frames_seen": 900, "frames_evicted": 40, "frames_dropped": 2}
    health = Samples.of(
        Sample(T0, Name("agent", "ODOLAKE_HEALTH", n), v) for n, v in counters.items()
    )
    fleet.collect(fleet.sealed(Batch(samples=health), backlog=17))
    silent, heard = json.loads(fleet.run("device", "list", "acme", "--format", "json"))
    assert (silent["last_contact"], silent["backlog"]) == (None, None)
    assert (heard["backlog"], heard["frames_seen"], heard["frames_lost"]) == (16, 900, 42)
    assert heard["last_contact"] > "2025" and fleet.pseudonym() not in str(heard)
    assert fleet.run("audit", "acme") == ""
    assert fleet.pseudonym() in fleet.run("device", "list", "acme", "--pseudonyms")
    assert fleet.run("device", "whose", "acme", fleet.pseudonym()) == "van-one\n"
    assert fleet.run("audit", "acme").count("looked up") == 2
    assert fleet.run("audit", "acme", "--device", "van-one").count("looked up") == 1


@pytest.mark.parametrize(
    "text",
    [
        "device,dbc,can\nvan-a,test.dbc,can0|can1\nvan-b,,\n",
        "\ufeffOur vans;;\r\n\r\nDevice; DBC; CAN\r\n"
        "van-a; test.dbc; can0 | can1\r\n;;\r\nvan-b;;\r\n",
    ],
)
def test_many_from_a_csv_file(fleet, tmp_path, text):
    (tmp_path / "vans.csv").write_text(text, newline="")
    said = fleet.run("device", "add-many", "acme", tmp_path / "vans.csv", "--out", tmp_path / "out")
    assert "Body: VIN_1" in said and "no vehicle can reach it" in said
    config = load_settings(tmp_path / "out/van-a/agent.toml", AgentConfig)
    assert [bus.channel for bus in config.can] == ["can0", "can1"]
    assert [len(fleet.device(name).dbcs) for name in ("van-a", "van-b")] == [1, 0]


def test_many_go_to_s3_together_each_with_its_own_key(tmp_path, bucket):
    fleet, names = Fleet.at(tmp_path, bucket, devices=()), [f"van-{n}" for n in range(6)]
    (tmp_path / "vans.csv").write_text("device,dbc\n" + "".join(f"{n},test.dbc\n" for n in names))
    fleet.run("device", "add-many", "acme", tmp_path / "vans.csv", "--out", tmp_path / "out")
    written = [load_settings(tmp_path / f"out/{n}/agent.toml", AgentConfig).key for n in names]
    assert written == [fleet.device(name).keys[1] for name in names] and len(set(written)) == 6
    assert [row["signal"] for row in fleet.rows("catalog")].count("Number") == 1


@pytest.fixture(scope="module")
def unchanging(tmp_path_factory):
    return Fleet.at(tmp_path_factory.mktemp("bad-rows"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("device\nvan-a\nvan-a\n", "line 3: device van-a is listed twice"),
        ("device,dbc\nvan-a,\nvan-b,absent.dbc\n", "line 3"),
        ("device\n3.51E+14\n", "spreadsheet"),
        ("device,colour\nvan-a,red\n", "unknown column 'colour'"),
        ("device,can\nvan-a,can0,can1\n", "line 2: more cells than columns"),
        ("device,dbc,dbc\nvan-a,test.dbc,\n", "two columns 'dbc'"),
        ("device,gnss\nvan-a,yes\n", "`gnss` must be"),
        ("name\nvan-a\n", "`device` column"),
    ],
)
def test_a_bad_row_adds_no_device(unchanging, tmp_path, text, message):
    (tmp_path / "vans.csv").write_text(text)
    add = "device", "add-many", "acme", tmp_path / "vans.csv", "--out", tmp_path / "out"
    assert message in unchanging.run(*add, fails=True)
    assert len(unchanging.home.vault.devices("acme")) == 1


def test_a_revocation_reaches_a_running_collector_at_its_next_commit(fleet, tmp_path):
    with Running(fleet) as running:
        running.send(fleet.sealed(counting(0)))
        running.receipts(1)
        fleet.run("device", "revoke", "acme", "van-one")
        running.send(fleet.sealed(counting(1), 1))
        assert running.receipts(1)[0].reason == "revoked_device"
    stolen = fleet.sealed(counting(2), 2)
    fleet.run("device", "rotate", "acme", "van-one", "--out", tmp_path / "van")
    assert verdicts(fleet.collect(stolen, fleet.sealed(counting(3), 3))) == [(3, "STORED")]
    assert fleet.values() == [*range(5), *range(15, 20)]


def test_the_old_key_works_until_the_new_one_is_heard(fleet, tmp_path):
    old = [fleet.sealed(counting(n), n) for n in (0, 1)]
    fleet.run("device", "rotate", "acme", "van-one", "--out", tmp_path / "van")
    assert load_settings(tmp_path / "van/agent.toml", AgentConfig).key == fleet.device().keys[2]
    assert verdicts(fleet.collect(old[0])) == [(0, "STORED")]
    fleet.run("upkeep")
    assert list(fleet.device().keys) == [1, 2]
    fleet.collect(fleet.sealed(counting(0), 0), fleet.sealed(counting(2), 2))
    fleet.run("upkeep")
    assert fleet.collect(old[1]) == []
    assert fleet.values() == [*range(5), *range(10, 15)]


def test_a_transfer_goes_by_the_datas_time(fleet):
    fleet.collect(fleet.sealed(counting(1, vin="A" * 17), 1), fleet.sealed(counting(2), 2))
    seller = fleet.pseudonym()
    fleet.run("device", "transfer", "acme", "van-one", "--at", "2023-11-14T22:13:27Z")
    fleet.collect(fleet.sealed(counting(0), 0), fleet.sealed(counting(3, vin="A" * 17), 3))
    for _ in ("as stored", "as replayed"):
        assert fleet.values(vehicle=seller) == list(range(7))
        assert fleet.values(vehicle=fleet.pseudonym()) == list(range(7, 20))
        fleet.run("replay", "acme")
    fleet.run("erase", "acme", "van-one", "--vehicle", seller, "--yes")
    assert fleet.values() == list(range(7, 20))


def test_a_tenant_over_its_limit_is_told_later(fleet):
    fleet.run("tenant", "set", "acme", "--max-batches-per-s", "0.001")
    sent = [fleet.sealed(counting(n), n) for n in range(2)]
    assert verdicts(fleet.collect(*sent)) == [(0, "STORED"), (1, "LATER")]


def test_limits_refill_with_time(fleet):
    tenant, limits = msgspec.structs.replace(fleet.tenant, max_mb_per_day=1), Limits()
    assert [limits.allow(tenant, 400_000, 0) for _ in range(4)] == [True, True, True, False]
    assert [limits.allow(tenant, 400_000, 6 * 3600) for _ in range(2)] == [True, False]


@pytest.mark.parametrize(
    ("storage_url", "location"),
    [("folder", "coarse"), ("folder", "none"), ("s3", "coarse")],
    indirect=["storage_url"],
)
def test_tightening_gives_what_that_policy_would_have_stored(tmp_path, storage_url, location):
    def stored(fleet):
        fleet.run("aggregate", "acme")
        return [
            sorted(
                repr([v for k, v in row.items() if k not in ("vehicle", "stream", "trip_id")])
                for row in fleet.rows(table)
            )
            for table in ("signals", "track", "cells", "trips")
        ]

    loose = Fleet.at(tmp_path / "a", storage_url, "exact")
    strict = Fleet.at(tmp_path / "b", location=location)
    for fleet in (loose, strict):
        fleet.collect(fleet.sealed(Batch(Frames.of(drive(T0)))))
    assert stored(loose) != stored(strict)
    loose.run("tenant", "set", "acme", "--location", location, "--yes")
    assert stored(loose) == stored(strict)
    assert b"11.575482" not in stored_bytes(loose.home.lake(loose.tenant))
    assert bool(loose.home.archive(loose.tenant).entries()) == (location == "coarse")
    assert loose.tenant.enforcing is None and "policy changed" in loose.run("audit", "acme")


def test_calling_a_stored_signal_identity_takes_it_out(fleet):
    fleet.collect(fleet.sealed(counting(0)), fleet.sealed(Batch(Frames.of(drive(T0))), 1))
    others = sorted(repr(row) for row in fleet.rows() if row["signal"] != "Number")
    fleet.add("van-one", roles=["identity=Count.Number"])
    assert sorted(map(repr, fleet.rows())) == others


def test_a_lost_vault_is_restored_and_an_erasure_since_the_backup_holds(
    any_fleet, tmp_path, monkeypatch
):
    fleet, backup = any_fleet, tmp_path / "vault.backup"
    fleet.add("leaver")
    leaver = fleet.pseudonym("leaver")
    sent = [fleet.sealed(counting(n), n, name) for n, name in enumerate(["van-one", "leaver"] * 2)]
    fleet.collect(*sent[:2])
    monkeypatch.setenv("ODOLAKE_BACKUP_PASSPHRASE", "correct horse battery")
    fleet.run("vault", "backup", backup)
    assert b"van-one" not in backup.read_bytes()
    assert "has tenants" in fleet.run("vault", "restore", backup, fails=True)
    fleet.run("erase", "acme", "leaver", "--yes")
    vault = fleet.home.vault.store
    vault.delete(entry.key for entry in vault.entries())
    assert "restore the vault" in fleet.run("tenant", "add", "acme", fails=True)
    with monkeypatch.context() as patch:
        patch.setenv("ODOLAKE_BACKUP_PASSPHRASE", "not the passphrase")
        assert "passphrase is wrong" in fleet.run("vault", "restore", backup, fails=True)
    assert "acme: 2 devices" in fleet.run("vault", "restore", backup)
    assert verdicts(fleet.collect(*sent))[2:] == [(2, "STORED"), (3, "DROPPED")]
    assert fleet.values(vehicle=fleet.pseudonym()) == fleet.values() == [*range(5), *range(10, 15)]
    assert leaver.encode() not in stored_bytes(vault)


def test_what_came_from_a_former_dbc_keeps_its_meaning(tmp_path):
    fleet = Fleet.at(tmp_path, location="exact")
    fleet.dbc_path.write_text(DBC.replace("Latitude", "Pos1").replace("Longitude", "Pos2"))
    fleet.add("van-one")
    fleet.collect(fleet.sealed(Batch(Frames.of(drive(T0)))))
    fleet.dbc_path.write_text(DBC.partition("BO_ 257")[0])
    fleet.add("van-one")
    fleet.run("tenant", "set", "acme", "--location", "none", "--yes")
    assert {row["signal"] for row in fleet.rows()} == {"VehicleSpeed"}
    assert len(fleet.rows("trips")) == 1


def test_what_is_newer_than_a_backup_is_named_and_can_be_erased(fleet, tmp_path, monkeypatch):
    monkeypatch.setenv("ODOLAKE_BACKUP_PASSPHRASE", "correct horse battery")
    fleet.run("vault", "backup", tmp_path / "backup")
    fleet.add("newer")
    newer = fleet.pseudonym("newer")
    fleet.collect(fleet.sealed(counting(0), 0, "newer"))
    fleet.run("tenant", "set", "acme", "--location", "none", "--yes")
    fleet.home.vault.store.delete(entry.key for entry in fleet.home.vault.store.entries())
    assert newer in fleet.run("vault", "restore", tmp_path / "backup")
    assert fleet.tenant.location == "none"
    fleet.run("erase", "acme", "--vehicle", newer, "--yes")
    assert fleet.rows() == []
