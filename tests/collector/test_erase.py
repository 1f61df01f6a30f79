import datetime as dt
import json
import re
import struct

import boto3
import pytest

from odolake_collector import archive
from odolake_collector.lake.signals import SIGNALS
from odolake_collector.rights import erase as erasing
from odolake_collector.upkeep.retention import apply_retention
from odolake_wire.batch import Batch
from odolake_wire.codec import unpack
from odolake_wire.frames import Frames
from tests.collector.dying import run_until
from tests.collector.harness import (
    DAY,
    SECOND,
    T0,
    Fleet,
    candump,
    counting,
    drive,
    stored_bytes,
    verdicts,
)

VIN = "WVWZZZ1KZ6W612345"
HOUR = 3600 * SECOND
MORNING = T0 + 10 * HOUR  # 2023-11-15 08:13:20 UTC


def two_vans(tmp_path, storage_url=None):
    """Each drove twice on one day. The first has a VIN, and a longitude that is its alone."""
    fleet = Fleet.at(tmp_path, storage_url, "exact", ("van-one", "van-two"))
    fleet.sent = [
        fleet.sealed(Batch(Frames.of(drive(MORNING + n * HOUR, longitude=east)), vin=vin), n, name)
        for name, east, vin in (("van-one", 11.1234567, VIN), ("van-two", 12.5, None))
        for n in (0, 1)
    ]
    fleet.collect(*fleet.sent)
    fleet.run("aggregate", "acme")
    return fleet


def everything(fleet):
    home = fleet.home
    return stored_bytes(home.lake(fleet.tenant), home.archive(fleet.tenant), home.vault.store)


def rows_of(fleet, vehicle, tables=("signals", "track", "trips", "daily")):
    return {t: sorted(repr(r) for r in fleet.rows(t) if r["vehicle"] == vehicle) for t in tables}


def archived_times(fleet, name="van-one"):
    store, vehicle = fleet.home.archive(fleet.tenant), fleet.device(name).vehicles[-1]
    sections = [s for e in store.entries() for s in archive.read_bundle(store.get(e.key))]
    batches = [b for s in sections if s.key_id == archive.key_id(vehicle) for b in s.open(vehicle)]
    return {time for batch in batches for time in unpack(batch.packed).frames.time_us.tolist()}


def traces_of(fleet):
    [vehicle] = fleet.device().vehicles
    key = json.loads(fleet.home.vault.store.get("tenants/acme/devices/van-one.json"))["vehicles"][0]
    texts = [text.encode() for text in (vehicle.pseudonym, VIN, "11.123456", key["archive_key"])]
    traces = [*texts, archive.key_id(vehicle)]
    assert all(trace in everything(fleet) for trace in traces)
    return [*traces, struct.pack("<d", 111234567 * 1e-7)]


def test_nothing_of_an_erased_vehicle_is_left_and_others_are_unchanged(tmp_path, storage_url):
    fleet = two_vans(tmp_path, storage_url)
    fleet.run("export", "acme", "--device", "van-one", "--format", "csv")
    traces, others = traces_of(fleet), rows_of(fleet, fleet.pseudonym("van-two"))
    said = fleet.run("erase", "acme", "van-one", "--yes")
    assert "720 values and 2 trips" in said and "Receipt" in said
    left = everything(fleet)
    assert [trace for trace in traces if trace in left] == []
    assert rows_of(fleet, fleet.pseudonym("van-two")) == others
    assert {cell["vehicles"] for cell in fleet.rows("cells")} == {1}
    assert len(archived_times(fleet, "van-two")) == 240
    [entry] = [
        e for e in map(json.loads, fleet.run("audit", "acme").splitlines()) if "receipt" in e
    ]
    assert entry["values"] == 720 and "van-one" not in json.dumps(entry)


def test_erased_data_does_not_come_back_and_the_device_carries_on(tmp_path):
    fleet = two_vans(tmp_path)
    log = candump(tmp_path / "old.log", drive(T0 - DAY))
    fleet.run("import", "acme", "van-one", log)
    old = fleet.pseudonym()
    fleet.run("erase", "acme", "van-one", "--yes")
    late = fleet.sealed(counting(7), 7)
    assert verdicts(fleet.collect(*fleet.sent[:2], late))[-1] == (7, "DROPPED")
    assert "dropped" in fleet.run("import", "acme", "van-one", log, "--timezone", "UTC")
    assert "was erased" in fleet.run(
        "import", "acme", "van-one", log, "--start", "2090-01-01T00:00Z", fails=True
    )
    assert "no batches" in fleet.run("replay", "acme", "van-one", fails=True)
    assert {row["vehicle"] for row in fleet.rows()} == {fleet.pseudonym("van-two")}
    now_us = int(dt.datetime.now(dt.UTC).timestamp() + 1) * SECOND
    fleet.collect(fleet.sealed(counting(0, now_us), 8))
    assert fleet.pseudonym() != old and fleet.values(vehicle=fleet.pseudonym()) == [0, 1, 2, 3, 4]


def test_it_asks_first(tmp_path):
    fleet = two_vans(tmp_path)
    before = len(fleet.rows())
    assert "720 values" in fleet.run("erase", "acme", "van-one", input="n\n", fails=True)
    assert len(fleet.rows()) == before
    for wrong, remedy in (
        (["--vehicle", fleet.pseudonym("van-two")], "is no vehicle of device van-one"),
        (["--trip", "nope"], "has no trip nope"),
        (["--from", "2023-01-01"], "both `from` and `to`"),
        (["--from", "2023-01-02", "--to", "2023-01-01"], "ends before"),
    ):
        assert remedy in fleet.run("erase", "acme", "van-one", *wrong, "--yes", fails=True)


def test_a_trip_and_a_period(tmp_path):
    fleet = two_vans(tmp_path)
    mine = sorted((t for t in fleet.rows("trips") if t["vehicle"] == fleet.pseudonym()), key=str)
    first, second = sorted(mine, key=lambda trip: trip["start_time"])
    fleet.run("erase", "acme", "van-one", "--trip", first["trip_id"], "--yes")
    assert [t for t in fleet.rows("trips") if t["vehicle"] == fleet.pseudonym()] == [second]
    assert first["trip_id"].encode() not in everything(fleet)
    period = "--from", "2023-11-15T09:13:30", "--to", "2023-11-15T09:15:00"
    fleet.run("erase", "acme", "van-one", *period, "--yes")
    kept = {MORNING + HOUR + n * SECOND for n in (*range(10), *range(100, 120))}
    fleet.run("replay", "acme")
    times = {
        r["time"].timestamp() * SECOND for r in fleet.rows() if r["vehicle"] == fleet.pseudonym()
    }
    assert times == kept == archived_times(fleet)


def test_one_of_two_vehicles_of_a_device(fleet):
    fleet.collect(fleet.sealed(counting(0, vin=VIN), 0))
    fleet.collect(fleet.sealed(counting(1, vin="B" * 17), 1))
    first, second = (vehicle.pseudonym for vehicle in fleet.device().vehicles)
    fleet.run("erase", "acme", "van-one", "--vehicle", first, "--yes")
    late = [fleet.sealed(counting(2, vin=VIN), 2), fleet.sealed(counting(3, vin="B" * 17), 3)]
    assert verdicts(fleet.collect(*late)) == [(2, "DROPPED"), (3, "STORED")]
    assert fleet.values() == fleet.values(vehicle=second) == [*range(5, 10), *range(15, 20)]
    assert VIN.encode() not in everything(fleet)


STEPS = [
    "before:rights.erase.bury",
    "before:rights.erase.announce",
    "after:lake.table.Table.upload_parts",
    "before:rights.erase.aggregate",
    "after:rights.purge.sweep:2",
    "after:rights.erase.record",
]


def test_sigkill_at_each_step_and_then_upkeep_finishes_it(tmp_path, storage_url):
    fleet = two_vans(tmp_path, storage_url)
    traces, others = traces_of(fleet), rows_of(fleet, fleet.pseudonym("van-two"))
    assert run_until(STEPS[0], fleet, "erase", "acme", "van-one", "--yes")
    for step in STEPS[1:] if "://" not in storage_url else STEPS[2:3]:
        assert run_until(step, fleet, "erase", "acme"), step
    fleet.run("upkeep")
    left = everything(fleet)
    assert [trace for trace in traces if trace in left] == []
    assert rows_of(fleet, fleet.pseudonym("van-two")) == others


def test_what_a_refused_writer_uploads_just_after_goes_in_a_second_purge(tmp_path, monkeypatch):
    fleet = two_vans(tmp_path)
    old, lake = fleet.pseudonym(), fleet.home.lake(fleet.tenant)
    monkeypatch.setattr(erasing, "_SECOND_PURGE_S", 0)
    fleet.run("erase", "acme", "van-one", "--yes")
    lake.put("signals/date=2023-11-15/late", old.encode())
    erasing.finish_erasures(fleet.home, "acme")
    assert old.encode() not in everything(fleet)


def test_a_versioned_bucket_keeps_no_old_version(tmp_path, bucket):
    s3, at = boto3.client("s3"), {"Bucket": bucket.removeprefix("s3://")}
    s3.put_bucket_versioning(**at, VersioningConfiguration={"Status": "Enabled"})
    fleet = two_vans(tmp_path, bucket)
    old = fleet.pseudonym().encode()

    def versions():
        pages = s3.get_paginator("list_object_versions").paginate(**at)
        return [version for page in pages for version in page.get("Versions", ())]

    fleet.run("erase", "acme", "van-one", "--yes")
    assert all(version["IsLatest"] for version in versions())
    assert old not in everything(fleet)
    fleet.home.vault.documents("acme").delete(["status.json"])  # so that no collector seems busy
    fleet.run("tenant", "remove", "acme", "--yes")
    assert {version["Key"].rpartition("/")[0] for version in versions()} == {"vault/audit/acme"}


def test_requests_from_a_system_of_record(tmp_path):
    fleet = two_vans(tmp_path)
    requests = tmp_path / "requests.jsonl"
    period = {"from": "2023-11-15T09:00:00Z", "to": "2023-11-16"}
    lines = [{"device": "van-one", "id": "r1"}, {"device": "van-two", **period}, {"devise": "x"}]
    requests.write_text("\n".join(map(json.dumps, lines)) + "\n\n{broken\n")
    said = fleet.run("erase", "acme", "--requests", requests, "--yes", fails=True)
    assert "line 3" in said and "did you mean `device`" in said and "line 5" in said
    assert len(fleet.rows()) == 360
    new = fleet.pseudonym()
    fleet.run("erase", "acme", "--requests", requests, "--yes", fails=True)
    assert fleet.pseudonym() == new


def test_requests_of_one_file_rewrite_the_lake_once_and_each_gets_its_count(tmp_path):
    fleet = two_vans(tmp_path)
    requests, table = tmp_path / "requests.jsonl", fleet.home.table(fleet.tenant, SIGNALS)
    late = {"device": "van-two", "from": "2023-11-15T09:14:00Z", "to": "2023-11-16"}
    lines = [late, {**late, "from": "2023-11-15T09:00:00Z"}, {"device": "van-one"}]
    requests.write_text("\n".join(map(json.dumps, lines)))
    said = fleet.run("erase", "acme", "--requests", requests, "--yes")
    assert re.findall(r'"values": (\d+)', said) == ["240", "120", "720"]
    assert re.findall(r"(\d+) values and (\d) trips", said) == [
        ("240", "1"),
        ("120", "1"),
        ("720", "2"),
    ]
    assert len(fleet.rows()) == 360
    commits = map(table.log.actions, range(table.snapshot().version + 1))
    assert sum(any("remove" in action for action in commit) for commit in commits) == 1


def test_a_frozen_day_is_erased_and_tightened_too(tmp_path):
    fleet = two_vans(tmp_path)
    fleet.run("tenant", "set", "acme", "--keep", "signals=30", "--yes")
    apply_retention(fleet.home, fleet.tenant, dt.date(2024, 6, 1))
    fleet.run("aggregate", "acme", "--rebuild")
    assert (len(fleet.rows()), len(fleet.rows("trips"))) == (0, 4)
    first = min(
        (t for t in fleet.rows("trips") if t["vehicle"] == fleet.pseudonym()),
        key=lambda t: t["start_time"],
    )
    fleet.run("erase", "acme", "van-one", "--trip", first["trip_id"], "--yes")
    assert first["trip_id"].encode() not in everything(fleet)
    assert (len(fleet.rows("trips")), len(fleet.rows("track"))) == (3, 360)
    total = sum(c["distance_km"] for c in fleet.rows("cells") if c["resolution"] == 8)
    assert total == pytest.approx(3 * first["distance_km"], rel=0.01)
    fleet.run("tenant", "set", "acme", "--location", "coarse", "--yes")
    assert b"11.123456" not in everything(fleet)
    assert max(cell["resolution"] for cell in fleet.rows("cells")) == 8
    assert {trip["start_cell"][:2] for trip in fleet.rows("trips")} == {"88"}


def test_tenant_remove_leaves_only_its_audit_log(tmp_path):
    fleet = two_vans(tmp_path)
    fleet.run("tenant", "add", "other")
    fleet.home.vault.documents("acme").delete(["status.json"])  # so that no collector seems busy
    assert "2 devices" in fleet.run("tenant", "remove", "acme", input="y\n")
    left = [str(p.relative_to(fleet.home.folder)) for p in fleet.home.folder.rglob("*acme*")]
    assert left == ["vault/audit/acme"]
    assert "tenant removed" in fleet.run("audit", "acme")
    assert fleet.run("tenant", "list").startswith("other")


def test_erasing_the_later_vehicle_spares_the_earlier_ones_data_without_a_vin(fleet):
    fleet.collect(fleet.sealed(counting(0, vin=VIN), 0))
    fleet.collect(fleet.sealed(counting(2, vin="B" * 17), 2))
    fleet.run("erase", "acme", "van-one", "--vehicle", fleet.pseudonym(), "--yes")
    late = (fleet.sealed(counting(n), n) for n in (1, 3))
    assert verdicts(fleet.collect(*late)) == [(1, "STORED"), (3, "DROPPED")]


def test_rows_dated_in_the_future_stay_erased(fleet, tmp_path):
    log = candump(tmp_path / "later.log", drive(T0 + 20_000 * DAY))
    fleet.run("import", "acme", "van-one", log)
    fleet.run("erase", "acme", "van-one", "--yes")
    fleet.run("import", "acme", "van-one", log, "--timezone", "UTC")
    assert fleet.rows() == []


def test_far_dates_and_nulls_and_passages_whose_trips_have_expired(tmp_path):
    fleet = two_vans(tmp_path)
    null = tmp_path / "null.jsonl"
    null.write_text('{"device": "van-one", "trip": null, "id": 17}')
    assert "`trip` is null" in fleet.run("erase", "acme", "--requests", null, "--yes", fails=True)
    keep = "--keep", "signals=30", "--keep", "trips=30"
    fleet.run("tenant", "set", "acme", *keep, "--timezone", "Europe/Berlin", "--yes")
    fleet.run("upkeep")
    fleet.run(
        "erase", "acme", "van-one", "--from", "0001-01-02", "--to", "9999-12-31T23:59Z", "--yes"
    )
    assert {row["vehicle"] for row in fleet.rows("passages")} == {fleet.pseudonym("van-two")}
