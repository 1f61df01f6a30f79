"""What each released version stored opens whole. write.py makes the archives."""

import json
import subprocess
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from odolake_collector.home import Home
from odolake_collector.web.app import create_app
from tests.collector.harness import Fleet, verdicts
from tests.parts import free_port, wait_until
from tests.stored.write import PORT, dump
from tests.system.adapter import Adapter

STORED = [*range(5), *range(50, 55)]


@pytest.fixture(
    autouse=True, params=sorted(Path(__file__).parent.glob("*.tar.xz")), ids=lambda path: path.name
)
def facts(request, tmp_path):
    subprocess.run(["tar", "-xf", request.param, "-C", tmp_path], check=True)
    return json.loads((tmp_path / "facts.json").read_text())


@pytest.fixture
def fleet(tmp_path):
    return Fleet(Home.open(tmp_path / "home"))


def test_every_table_keeps_its_rows_through_upkeep_and_a_rebuild(fleet, facts):
    for table, rows in facts["tables"].items():
        assert dump(fleet, table) == rows, table
        answer = fleet.run("sql", "acme", f"FROM {table}", "--format", "json")
        assert len(json.loads(answer)) == len(rows), table
    assert fleet.values() == STORED and len(facts["tables"]["trips"]) == 1
    fleet.run("aggregate", "acme")
    fleet.run("upkeep")
    fleet.run("aggregate", "acme", "--rebuild")
    for table in ("signals", "trips", "track", "cells"):
        assert dump(fleet, table) == facts["tables"][table], table


def test_sealed_batches_open_and_the_ledger_and_tombstones_hold(fleet, facts, tmp_path):
    sealed = [(topic, bytes.fromhex(payload)) for topic, payload in facts["sealed"].values()]
    assert verdicts(fleet.collect(*sealed)) == [(0, "STORED"), (1, "STORED"), (2, "DROPPED")]
    fleet.run("import", "acme", "van-one", tmp_path / "imported.log")
    assert fleet.values(vehicle=fleet.pseudonym()) == sorted([*STORED, *range(5, 10)])
    assert len(fleet.values()) == 15


def test_the_archive_replays_with_a_new_dbc(fleet):
    fleet.dbc_path.write_text(fleet.dbc_path.read_text().replace("Number", "Renamed"))
    fleet.add("van-one")
    fleet.run("replay", "acme")
    assert fleet.values("Renamed") == list(range(5))


def test_values_that_two_files_share_stay_when_one_is_replaced(fleet, tmp_path):
    fleet.dbc_path.write_text(fleet.dbc_path.read_text().replace("Number", "Renamed"))
    fleet.run("import", "acme", "van-one", tmp_path / "imported.log", "--dbc", fleet.dbc_path)
    assert (fleet.values("Renamed"), fleet.values()) == ([50, 51, 52, 53], [*range(5), 52, 53, 54])


def test_the_vaults_backup_restores(fleet, tmp_path):
    empty = Fleet(Home.open(tmp_path / "empty"))
    empty.run("vault", "restore", tmp_path / "vault.backup", input="a passphrase to keep\n")
    assert empty.device() == fleet.device()


def test_a_token_still_signs_in(fleet, facts):
    client = TestClient(create_app(fleet.home))
    reply = client.get("/api/v1/acme/trips", headers={"Authorization": f"Bearer {facts['token']}"})
    assert reply.status_code == 200 and fleet.pseudonym() in reply.text


def test_the_spool_is_sent_whole_with_its_times(fleet, facts, tmp_path, spawn):
    port, config = free_port(), tmp_path / "van/agent.toml"
    for path, before in ((config, "127.0.0.1:"), (tmp_path / "home/odolake.toml", "port = ")):
        path.write_text(path.read_text().replace(f"{before}{PORT}", f"{before}{port}"))
    spawn(
        "odolake", "collect", "--no-upkeep", port=port, env={"ODOLAKE_HOME": str(fleet.home.folder)}
    )
    with Adapter() as adapter:
        spawn("odolake-agent", "run", "--config", adapter.plug_into(config))
        wait_until(lambda: fleet.values() == [*STORED, *range(100, 110)], "the spooled values")
    spooled = [row for row in fleet.rows() if row["signal"] == "Number" and row["value"] >= 100]
    assert all(abs(row["time"].timestamp() - facts["spooled_at_s"]) < 60 for row in spooled)
