"""What cannot be taken is counted by reason, and holds up nobody else."""

import json
import os
import time

import msgspec
import zstandard

from odolake_collector.fleet.tenants import add_tenant
from odolake_collector.ingest import inbox
from odolake_collector.ingest.reading import Reading
from odolake_collector.storage import StorageError
from odolake_collector.storage.folder import FolderStore
from odolake_wire.batch import Batch
from odolake_wire.frames import Frame, Frames
from odolake_wire.messages import TimeReply, TimeRequest, Verdict, decode
from odolake_wire.seal import Kind, seal, unseal
from odolake_wire.topics import Address, up_topic
from tests.collector.harness import DAY, T0, Fleet, Running, counting, verdicts
from tests.parts import wait_until


def status(fleet):
    return json.loads(fleet.run("status", "--json"))


def test_each_bad_message_is_counted_and_the_good_one_is_stored(fleet):
    rival = Fleet(fleet.home, add_tenant(fleet.home, "rival").name)
    rival.add("van-one")
    fleet.add("stolen")
    from_stolen = fleet.sealed(counting(1), 1, "stolen")
    fleet.home.vault.update_device(
        "acme", "stolen", lambda d: msgspec.structs.replace(d, revoked=True)
    )
    topic, good = fleet.sealed(counting(0))
    other_shard = up_topic(Address("acme", "van-one"), (fleet.device().shard + 1) % 64)
    bomb = b"\x01" + zstandard.compress(bytes(50_000_000))
    with Running(fleet) as running:
        running.send(
            (topic.replace("van-one", "nobody"), good),
            (topic.replace("acme", "nowhere"), good),
            from_stolen,
            (topic, rival.sealed(counting(2), 2)[1]),
            (topic, good[:-1] + bytes([good[-1] ^ 1])),
            (topic, b""),
            (topic, b"\x07" + good[1:]),
            (topic, good[:2] + b"\x09\x00" + good[4:]),
            (topic, os.urandom(200_000)),
            ("odolake/up/1/../../etc", good),
            (other_shard, good),
            fleet.sealed(b"\x63future", 3),
            fleet.sealed(bomb, 4),
            fleet.sealed(b"\x01junk", 5),
            fleet.sealed(counting(0, start_us=0), 6),
            fleet.sealed(counting(0), 7, offset_us=2**62),
            (topic, good),
        )
        receipts = running.receipts(6)
        save = lambda: running.collector.counts.save(fleet.home.vault)  # noqa: E731
        wait_until(lambda: (save(), "unknown_key" in status(fleet)["acme"]["refused"])[1])
    assert {r.sequence: r.reason or r.verdict for r in receipts} == {
        0: Verdict.STORED,
        3: "unknown_version",
        4: "too_large",
        5: "malformed",
        6: "impossible_time",
        7: "impossible_time",
    }
    assert fleet.values() == [0, 1, 2, 3, 4]
    assert rival.rows() == []
    assert status(fleet)["acme"]["refused"] == {
        "unknown_device": 1,
        "revoked_device": 1,
        "broken_seal": 3,
        "unknown_version": 2,
        "unknown_key": 1,
        "too_large": 2,
        "bad_topic": 1,
        "malformed": 1,
        "impossible_time": 2,
    }
    assert status(fleet)["(no such tenant)"]["refused"] == {"unknown_device": 1, "bad_topic": 1}


def test_unknown_ids_are_counted_and_shown(fleet):
    frames = [Frame(T0, "can0", 0x555, b"1"), Frame(T0, "can0", 0x555, b"2")]
    frames.append(Frame(T0, "can1", 0x8000_0555, b"3"))
    assert verdicts(fleet.collect(fleet.sealed(Batch(Frames.of(frames))))) == [(0, "STORED")]
    assert "unknown ids: can0 555 (2), can1 00000555 (1)" in fleet.run("status", "acme")


def test_a_tenant_and_a_device_added_while_it_runs_are_taken(fleet):
    with Running(fleet) as running:
        fleet.add("late")
        other = Fleet(fleet.home, add_tenant(fleet.home, "other").name)
        other.add("van-one")
        running.send(fleet.sealed(counting(0), 0, "late"), other.sealed(counting(1), 1))
        assert verdicts(running.receipts(2)) == [(0, "STORED"), (1, "STORED")]
    assert (fleet.values(), other.values()) == ([0, 1, 2, 3, 4], [5, 6, 7, 8, 9])


def test_a_full_inbox_says_later_and_stores_nothing_of_that_batch(fleet, monkeypatch):
    monkeypatch.setattr(inbox, "LINGER_S", 60)
    monkeypatch.setattr(inbox, "_TENANT_BYTES", 2500)
    receipts = fleet.collect(*(fleet.sealed(counting(n), n, attempt=7) for n in range(4)))
    assert verdicts(receipts) == [(0, "STORED"), (1, "STORED"), (2, "LATER"), (3, "LATER")]
    assert {receipt.attempt for receipt in receipts} == {7}
    assert fleet.values() == list(range(10))


def test_a_backlog_that_packs_small_does_not_wait_for_more(fleet, monkeypatch):
    monkeypatch.setattr(inbox, "LINGER_S", 3600)
    monkeypatch.setattr(inbox, "_WORTH_A_COMMIT_BYTES", 50_000)
    idle = Batch(Frames.of(Frame(T0 + n * 1000, "can0", 0x7FF, bytes(8)) for n in range(6000)))
    topic, sealed = fleet.sealed(idle)
    assert len(sealed) < 500
    with Running(fleet) as running:
        running.send((topic, sealed))
        assert verdicts(running.receipts(1)) == [(0, "STORED")]


def test_storage_that_is_down_stops_one_tenant_and_loses_nothing(fleet, monkeypatch):
    other = Fleet(fleet.home, add_tenant(fleet.home, "other").name)
    other.add("van-one")
    put, down = FolderStore.put, [True]

    def failing(store, key, content):
        if down and "lake/acme" in store.url:
            raise StorageError("down")
        put(store, key, content)

    monkeypatch.setattr(FolderStore, "put", failing)
    with Running(fleet) as running:
        running.send(fleet.sealed(counting(0)), other.sealed(counting(1), 1))
        assert verdicts(running.receipts(2)) == [(0, "LATER"), (1, "STORED")]
        down.clear()

        def resend():
            running.send(fleet.sealed(counting(0)))
            return running.receipts(1)[0].verdict == Verdict.STORED

        wait_until(resend)
    assert fleet.values() == [0, 1, 2, 3, 4]


def test_a_batch_that_trips_the_decoder_is_set_aside_alone(fleet, monkeypatch):
    read = Reading.read

    def tripping(reading, pieces, *rest):
        assert all(piece.first_us < T0 + DAY for piece in pieces)
        return read(reading, pieces, *rest)

    monkeypatch.setattr(Reading, "read", tripping)
    monkeypatch.setattr(inbox, "LINGER_S", 60)
    batches = [counting(0), counting(1, T0 + DAY), counting(2)]
    receipts = fleet.collect(*(fleet.sealed(batch, n) for n, batch in enumerate(batches)))
    assert verdicts(receipts) == [(0, "STORED"), (1, "REFUSED"), (2, "STORED")]
    assert fleet.values() == [0, 1, 2, 3, 4, 10, 11, 12, 13, 14]


def test_the_time_reply_echoes_the_nonce(fleet):
    device, address = fleet.device(), Address("acme", "van-one")
    request = seal(address, 1, device.keys[1], Kind.TIME_REQUEST, TimeRequest(b"once").encode())
    before_us = time.time_ns() // 1000
    with Running(fleet) as running:
        running.send((up_topic(address, device.shard), request))
    kind, _, plain = unseal(address, device.keys, running.published.get_nowait()[1])
    reply = decode(plain, TimeReply)
    assert (kind, reply.nonce) == (Kind.TIME_REPLY, b"once")
    assert before_us <= reply.time_us <= time.time_ns() // 1000


def test_a_damaged_ledger_is_not_blamed_on_the_vehicle(fleet):
    fleet.collect(fleet.sealed(counting(0)))
    ledgers = fleet.home.lake(fleet.tenant).child("signals/_ledger")
    ledgers.put(ledgers.entries()[0].key, b"\x81")
    assert verdicts(fleet.collect(fleet.sealed(counting(1), 1))) == [(1, "LATER")]
