import pickle
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from deltalake import DeltaTable
from hypothesis import given
from hypothesis import strategies as st

from odolake_collector.ingest import committer
from odolake_collector.ingest.status import read_status
from odolake_collector.lake import ledger as ledger_module
from odolake_collector.lake.ledger import Ledger, Stream, StreamKey
from odolake_collector.lake.log import Log
from odolake_collector.lake.signals import SIGNALS
from odolake_collector.lake.table import ConflictError, Snapshot
from odolake_collector.storage import StorageError
from odolake_wire.messages import Verdict
from tests.collector.dying import run_until
from tests.collector.harness import DAY, SECOND, STREAM, T0, Running, counting, verdicts


def messages(fleet, sequences, **fields):
    return [fleet.sealed(counting(n), n, **fields) for n in sequences]


def test_shuffled_and_repeated_batches_are_stored_once(any_fleet):
    sent = messages(any_fleet, range(12)) * 2
    random.Random(1).shuffle(sent)
    for start in range(0, 24, 8):
        assert {r.verdict for r in any_fleet.collect(*sent[start : start + 8])} == {Verdict.STORED}
    assert any_fleet.values() == list(range(60))
    totals = read_status(any_fleet.home.vault.documents("acme")).totals
    assert totals["batches_stored"] == 12 and totals["batches_repeated"] > 0


def test_one_sequence_in_two_streams_or_two_devices_is_two_batches(fleet):
    fleet.add("van-two")
    fleet.collect(
        fleet.sealed(counting(0)),
        fleet.sealed(counting(1), stream=b"t" * 16),
        fleet.sealed(counting(2), device="van-two"),
    )
    assert fleet.values(vehicle=fleet.pseudonym()) == list(range(10))
    assert fleet.values(vehicle=fleet.pseudonym("van-two")) == list(range(10, 15))


def test_the_offset_dates_a_batch_and_midnight_splits_its_files(fleet):
    midnight = (T0 // DAY + 1) * DAY
    fleet.collect(fleet.sealed(counting(0, 0), offset_us=midnight - 2 * SECOND, estimated=True))
    rows = sorted(fleet.rows(), key=lambda row: (row["time"], row["signal"]))
    assert [(r["signal"], f"{r['time']:%d %H:%M:%S}", r["date"].day) for r in rows] == [
        ("Estimated", "14 23:59:58", 14),
        ("Number", "14 23:59:58", 14),
        ("Number", "14 23:59:59", 14),
        ("Number", "15 00:00:00", 15),
        ("Number", "15 00:00:01", 15),
        ("Number", "15 00:00:02", 15),
    ]


def test_a_long_backlog_is_committed_in_steps(fleet, monkeypatch):
    monkeypatch.setattr(committer, "_COMMIT_ROWS", 10)
    assert len(fleet.collect(*messages(fleet, range(7)))) == 7
    assert fleet.values() == list(range(35))
    assert fleet.home.table(fleet.tenant, SIGNALS).snapshot().version >= 4


STEPS = [
    "before:ingest.committer.store_bundle",
    "after:ingest.committer.store_bundle",
    "after:lake.table.Table.upload",
    "before:lake.table.Snapshot.commit",
    "after:lake.table.Snapshot.commit",
    "before:ingest.gate.Gate.answer",
    "after:ingest.gate.Gate.answer",
]


def test_sigkill_at_each_step_of_a_commit(any_fleet, tmp_path):
    for number, step in enumerate(STEPS):
        path = tmp_path / f"{number}.pickle"
        path.write_bytes(pickle.dumps(messages(any_fleet, [number])))
        assert run_until(step, any_fleet, "feed", path), step
        if path.with_suffix(".acknowledged").exists():
            assert any_fleet.values() == list(range(5 * number + 5)), step
        assert verdicts(any_fleet.collect(*messages(any_fleet, [number]))) == [(number, "STORED")]
        assert any_fleet.values() == list(range(5 * number + 5)), step


def test_two_collectors_on_one_shard(any_fleet):
    sent = messages(any_fleet, range(12))

    def collect(seed):
        with Running(any_fleet) as running:
            for message in random.Random(seed).sample(sent, len(sent)):
                running.send(message)
                assert running.receipts(1)[0].verdict == Verdict.STORED

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(collect, (1, 2)))
    assert any_fleet.values() == list(range(60))


def test_a_stale_writer_of_a_shard_is_refused_and_other_shards_pass(any_fleet):
    table = any_fleet.home.table(any_fleet.tenant, SIGNALS)
    first, stale, elsewhere = (Ledger(table.snapshot(), [shard]) for shard in (1, 1, 2))
    for ledger, shard in ((first, 1), (stale, 1), (elsewhere, 2)):
        ledger.record(StreamKey(shard, "device", "stream"), Stream((0, 1)))
    first.commit()
    with pytest.raises(ConflictError):
        stale.commit()
    elsewhere.commit()
    both = Ledger(table.snapshot(), [1, 2])
    assert all(0 in both.stream(StreamKey(shard, "device", "stream")) for shard in (1, 2))


@pytest.mark.parametrize("fault", ["returns and is lost", "raises and is stored"])
def test_only_a_new_snapshot_is_believed(any_fleet, monkeypatch, fault):
    commit, calls = Snapshot.commit, []

    def faulty(*arguments):
        calls.append(1)
        if len(calls) > 1 or fault == "raises and is stored":
            commit(*arguments)
        if len(calls) == 1 and fault == "raises and is stored":
            raise StorageError("timed out")

    monkeypatch.setattr(Snapshot, "commit", faulty)
    first = any_fleet.collect(*messages(any_fleet, [0]))
    assert verdicts(first) == [(0, "STORED" if fault == "returns and is lost" else "LATER")]
    assert verdicts(any_fleet.collect(*messages(any_fleet, [0]))) == [(0, "STORED")]
    assert any_fleet.values() == [0, 1, 2, 3, 4]


def test_a_vehicle_back_after_six_months_is_found_among_the_retired(any_fleet, monkeypatch):
    any_fleet.collect(*messages(any_fleet, [0, 1]))
    later = type("Clock", (), {"time": staticmethod(lambda: time.time() + 183 * 86_400)})
    monkeypatch.setattr(ledger_module, "time", later)
    any_fleet.collect(*messages(any_fleet, [3], stream=b"t" * 16))
    key = StreamKey.of(any_fleet.tenant, any_fleet.device(), STREAM)
    ledger = Ledger(any_fleet.home.table(any_fleet.tenant, SIGNALS).snapshot(), [key.shard])
    assert key.stream not in ledger.shards[key.shard].devices[key.device]
    receipts = any_fleet.collect(*messages(any_fleet, [0, 1, 2]))
    assert verdicts(receipts) == [(n, "STORED") for n in range(3)]
    assert any_fleet.values() == list(range(20))


@pytest.mark.parametrize("checkpoints", ["ours", "one missing", "another program's"])
def test_transactions_equal_deltalakes_at_every_version(fleet, checkpoints):
    table, ids = fleet.home.table(fleet.tenant, SIGNALS), ["a", "b", "c", "never"]
    for number in range(1, 45):
        app_id = "a" if number == 1 else "bc"[number % 2]
        table.snapshot().commit(transactions={app_id: number})
    assert table.store.get(f"_delta_log/{39:020}.checkpoint.parquet")
    if checkpoints == "another program's":
        table.snapshot().delta.create_checkpoint()
        gone = [e.key for e in table.store.entries("_delta_log") if e.key < f"_delta_log/{44:020}"]
        table.store.delete(gone)
    elif checkpoints == "one missing":
        table.store.delete(
            [f"_delta_log/{39:020}.checkpoint.parquet", "_delta_log/_last_checkpoint"]
        )
    for version in (44,) if checkpoints == "another program's" else (0, 18, 19, 20, 44, 21, 39):
        delta = DeltaTable(table.store.url, version)
        expected = {app_id: delta.transaction_version(app_id) or 0 for app_id in ids}
        for log in (table.log, Log(table.store)):
            assert log.transactions(delta, ids) == expected


@given(st.lists(st.integers(0, 30)))
def test_a_stream_holds_exactly_the_sequences_merged_into_it(sequences):
    stream = Stream()
    for sequence in sequences:
        stream = stream.merged(Stream((sequence, sequence + 1)))
    assert {n for n in range(32) if n in stream} == set(sequences)
    assert len(stream.edges) == 2 * sum(n - 1 not in sequences for n in set(sequences))
