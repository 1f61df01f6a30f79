import datetime as dt
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars
import pytest

from odolake_collector.aggregate.run import aggregate
from odolake_collector.lake.ledger import REWRITE, Ledger, Stream, StreamKey
from odolake_collector.lake.retry import raced
from odolake_collector.lake.rewrite import Staging, StaleError
from odolake_collector.lake.signals import SIGNALS, to_arrow
from odolake_collector.lake.specs import TABLES
from odolake_collector.lake.table import ConflictError
from odolake_collector.rights.erase import erase
from odolake_collector.rights.request import Request, plan
from odolake_collector.upkeep import compact as compacting
from odolake_collector.upkeep.compact import compact
from odolake_collector.upkeep.retention import apply_retention
from odolake_collector.upkeep.sweep import sweep
from odolake_collector.upkeep.tidy import tidy
from odolake_dbc.series import Series
from odolake_wire.batch import Batch
from odolake_wire.frames import Frames
from odolake_wire.messages import Verdict
from tests.collector.harness import DAY, T0, Fleet, Running, counting, drive, stored_bytes, verdicts

DATE = dt.date(2023, 11, 14)


def signals(fleet):
    return fleet.home.table(fleet.tenant, SIGNALS)


def commit_each(fleet, sequences, device="van-one"):
    with Running(fleet) as running:
        for sequence in sequences:
            running.send(fleet.sealed(counting(sequence), sequence, device))
            running.receipts(1)


def test_compaction_sorts_and_changes_no_row(any_fleet, monkeypatch):
    monkeypatch.setattr(compacting, "GROUP_ROWS", 15)
    any_fleet.add("van-two")
    commit_each(any_fleet, [2, 0, 1])
    commit_each(any_fleet, [0, 1, 2], "van-two")
    table, before = signals(any_fleet), sorted(map(repr, any_fleet.rows()))
    assert compact(table, now_us=T0) == 0  # the day is still young
    assert (compact(table), compact(table)) == (6, 0)
    assert sorted(map(repr, any_fleet.rows())) == before
    [file] = table.snapshot().files()
    parquet = table.open(file)
    assert parquet.read()["value"].to_pylist() == list(range(15)) * 2
    bounds = [parquet.metadata.row_group(n).column(0).statistics for n in range(2)]
    assert bounds[0].min == bounds[0].max < bounds[1].min == bounds[1].max
    actions = table.log.actions(table.snapshot().version)
    assert not any(
        a[kind]["dataChange"] for a in actions for kind in ("add", "remove") if kind in a
    )


def test_a_past_days_only_file_is_compacted_once(fleet):
    commit_each(fleet, [0])
    assert (compact(signals(fleet), now_us=T0), compact(signals(fleet), now_us=T0 + DAY)) == (0, 1)
    assert compact(signals(fleet)) == 0 and fleet.values() == list(range(5))


def test_compaction_stores_a_messages_times_about_once(fleet):
    chance, table = np.random.default_rng(1), signals(fleet)
    time_us = T0 + chance.integers(9_000, 11_000, 100_003).cumsum()
    origin = np.zeros(len(time_us), np.int32)
    series = [Series("can0", "M", f"S{n}", time_us, origin + float(n), origin) for n in range(10)]
    series.append(Series("can0", "N", "S0", time_us[:300], np.arange(300.0), origin[:300]))
    rows = to_arrow(series, {"vehicle": ["v"], "stream": ["s"]})
    table.snapshot().commit([table.upload(rows.take(chance.permutation(len(rows))), DATE)])
    compact(table)
    [file] = table.snapshot().files()
    assert file.size < 3 * len(time_us)  # each signal's own would take 14 bytes
    stored = polars.from_arrow(table.open(file).read())
    for each in series:
        own = stored.filter(message=each.message, signal=each.signal)
        assert np.array_equal(own["time"].cast(int), each.time_us)
        assert np.array_equal(own["value"], each.value)


def test_a_rewrite_refuses_another_but_never_ingest(any_fleet):
    commit_each(any_fleet, [0, 1])
    table = signals(any_fleet)
    first, second, ingest = table.snapshot(), table.snapshot(), Ledger(table.snapshot(), [0])
    files = first.files()
    commit_each(any_fleet, [2])
    first.commit([], files[:1], {REWRITE: 1}, data_change=False)
    with pytest.raises(ConflictError):
        second.commit([], files[1:], {REWRITE: 2}, data_change=False)
    if any_fleet.device().shard != 0:
        ingest.record(StreamKey(0, "device", "stream"), Stream((0, 1)))
        ingest.commit()


def test_the_sweep_deletes_the_dead_and_refuses_the_writer_whose_upload_it_took(any_fleet):
    commit_each(any_fleet, range(3))
    table = signals(any_fleet)
    compact(table)
    slow, staging = Ledger(table.snapshot(), [5]), Staging(table.snapshot())
    orphan = table.upload(to_arrow([], {"vehicle": [], "stream": []}), DATE)
    assert sweep(table, grace_s=3600) == 0
    assert sweep(table) == 3 + 2 + 1  # files, old ledgers, the orphan
    slow.record(StreamKey(5, "device", "stream"), Stream((0, 1)))
    with pytest.raises(ConflictError):
        slow.commit([orphan])
    with pytest.raises(StaleError):
        staging.check(table.snapshot())
    assert sweep(table) == 1  # the refused writer's ledger
    version = table.snapshot().version
    assert (sweep(table), table.snapshot().version) == (0, version)
    commit_each(any_fleet, range(4))
    assert any_fleet.values() == list(range(20))


def test_the_log_has_exact_counts_and_is_kept_for_an_hour(any_fleet):
    commit_each(any_fleet, range(2))
    snapshot = signals(any_fleet).snapshot()
    assert snapshot.delta.count() == len(any_fleet.rows()) == 10
    assert (
        snapshot.delta.metadata().configuration["delta.logRetentionDuration"] == "interval 1 hours"
    )
    tidy(any_fleet.home, "acme", thorough=True)
    assert all(snapshot.table.log.actions(version) for version in range(snapshot.version + 1))


def test_ingest_compaction_aggregation_and_erasure_at_once(any_fleet):
    fleet, stop, count = any_fleet, threading.Event(), 12
    for name in ("van-two", "leaver"):
        fleet.add(name)
    leaver = fleet.pseudonym("leaver")
    commit_each(fleet, [0], "leaver")

    def ingest(seed):
        names = ("van-one", "van-two", "leaver")
        sent = [fleet.sealed(counting(n), n, name) for name in names for n in range(count)]
        with Running(fleet) as running:
            for message in random.Random(seed).sample(sent, len(sent)):
                running.send(message)
                assert running.receipts(1)[0].verdict in (Verdict.STORED, Verdict.DROPPED)

    def again_and_again(work):
        while not stop.wait(0.3):
            work()

    with ThreadPoolExecutor(6) as pool:
        loops = [
            pool.submit(again_and_again, lambda: (compact(signals(fleet)), sweep(signals(fleet)))),
            pool.submit(again_and_again, lambda: aggregate(fleet.home, "acme")),
        ]
        once = [pool.submit(ingest, seed) for seed in (1, 2)]
        erasure = plan(fleet.home, fleet.tenant, Request(device="leaver"))
        once.append(pool.submit(erase, fleet.home, fleet.tenant, [erasure]))
        try:
            [work.result() for work in once]
        finally:
            stop.set()
        [loop.result() for loop in loops]
    assert fleet.values() == sorted(list(range(5 * count)) * 2)
    assert fleet.values(vehicle=fleet.pseudonym()) == list(range(5 * count))
    tidy(fleet.home, "acme", thorough=True)
    assert leaver.encode() not in stored_bytes(fleet.home.lake(fleet.tenant))


def test_retention_by_table(fleet):
    days = [fleet.sealed(Batch(Frames.of(drive(T0 + n * DAY))), n) for n in range(3)]
    fleet.collect(*days)
    said = fleet.run("tenant", "set", "acme", "--keep", "signals=1", "--keep", "track=2", "--yes")
    assert "signals 1 days, track 2 days" in said and "for 1 days" in said
    apply_retention(fleet.home, fleet.tenant, dt.date(2023, 11, 17))
    fleet.run("aggregate", "acme", "--rebuild")

    def days_of(table):
        return sorted({row["date"].day for row in fleet.rows(table)})

    assert [days_of(name) for name in ("signals", "track", "trips")] == [
        [16],
        [15, 16],
        [14, 15, 16],
    ]
    assert verdicts(fleet.collect(fleet.sealed(counting(0), 9))) == [(9, "DROPPED")]
    assert "TABLE=DAYS" in fleet.run("tenant", "set", "acme", "--keep", "trip=3", fails=True)


def test_the_archive_and_exports_expire(fleet):
    fleet.collect(fleet.sealed(counting(0)))
    fleet.run("export", "acme", "--table", "signals")
    archive, lake = fleet.home.archive(fleet.tenant), fleet.home.lake(fleet.tenant)
    today = dt.datetime.now(dt.UTC).date()
    archive.put(f"{today - dt.timedelta(31)}/old.bundle", b"")
    lake.put(f"exports/{today - dt.timedelta(8)}/x/old.csv", b"")
    fleet.run("upkeep", "acme")
    assert (len(archive.entries()), len(lake.entries("exports"))) == (1, 1)
    fleet.run("tenant", "set", "acme", "--archive-days", "0")
    fleet.collect(fleet.sealed(counting(1), 1))
    assert archive.entries() == []


def test_polars_and_plain_deltalake_read_every_table(fleet):
    fleet.collect(fleet.sealed(Batch(Frames.of(drive(T0)))))
    fleet.collect(fleet.sealed(counting(0), 1))
    fleet.run("aggregate", "acme")
    fleet.run("upkeep")
    for spec in TABLES:
        frame = polars.read_delta(fleet.home.table(fleet.tenant, spec).store.url)
        assert (frame.columns, len(frame)) == (spec.schema.names, len(fleet.rows(spec.name)))
    lazy = polars.scan_delta(signals(fleet).store.url)
    late = lazy.filter(polars.col("time") >= dt.datetime(2023, 11, 14, 22, 15, 19, tzinfo=dt.UTC))
    assert len(late.collect()) == 3


def test_a_file_that_is_swept_while_open_on_s3_counts_as_a_race(tmp_path, bucket):
    fleet = Fleet.at(tmp_path, bucket)
    commit_each(fleet, [0])
    table = signals(fleet)
    [file] = table.snapshot().files()
    file_system, root = table.store.arrow()
    opened = file_system.open_input_file(f"{root}/{file.path}")
    table.store.delete([file.path])
    for size in (1, file.size):  # the server's error is longer than the first, and that matters
        with pytest.raises(OSError) as caught:
            opened.read_at(size, 0)
        assert raced(caught.value) and not raced(PermissionError())
