import random
import sqlite3

import pytest

from odolake_agent.counters import Counters
from odolake_agent.spool import reserve
from odolake_agent.spool import spool as spool_module
from odolake_agent.spool.entry import Entry, Priority
from odolake_agent.spool.salvage import begin_salvage
from odolake_agent.spool.spool import Spool


def entry(number, size=3000, **more):
    return Entry(b"s" * 16, number, random.Random(number).randbytes(size), 10, number, **more)


def contents(spool):
    return [found for key, _ in spool.ready(10_000) if (found := spool.get(key))]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "spool.db"


def fill(path, count=200):
    spool = Spool(path, None, Counters())
    spool.add([entry(number) for number in range(count)], {"vin": "V"})
    spool.close()


def test_batches_outlive_a_restart_in_a_private_file(path):
    fill(path, 5)
    spool = Spool(path, None, Counters())
    spool.delete([entry(1).key])
    spool.refuse(entry(2).key, "malformed")
    assert contents(spool) == [entry(0), entry(3), entry(4)]
    assert spool.get(entry(2).key).refusal == "malformed"
    assert (spool.count, spool.note("vin")) == (4, "V")
    assert {file.stat().st_mode & 0o77 for file in path.parent.iterdir()} == {0}


def test_the_cap_evicts_the_oldest_and_counts_it(path):
    counters = Counters()
    spool = Spool(path, 200_000, counters)
    for number in range(100):
        spool.add([entry(number, counts={"frames_dropped": 3})])
    evicted = 100 - spool.count
    assert contents(spool) == [entry(n, counts={"frames_dropped": 3}) for n in range(evicted, 100)]
    expected = {"batches_evicted": 1, "samples_evicted": 10, "frames_dropped": 3}
    assert counters.peek() == {name: each * evicted for name, each in expected.items()}
    spool.close()
    assert 150_000 < path.stat().st_size < 220_000


def test_small_batches_of_two_classes_lose_no_more_than_the_cap_needs(path):
    counters = Counters()
    spool, kinds = Spool(path, 10**9, counters), (Priority.URGENT, Priority.BULK)
    spool.add([entry(number, 400, priority=kinds[number % 2]) for number in range(1000)])
    spool.max_bytes = spool._card.store.used_bytes() - 20_000
    spool.add([])
    assert 30 < counters.peek()["batches_evicted"] < 80


def test_a_batch_that_the_lake_may_have_is_evicted_last(path):
    spool = Spool(path, 200_000, Counters())
    spool.add([entry(0), entry(1)])
    assert spool.lend(entry(0).key) == entry(0)
    spool.add([entry(number) for number in range(2, 100)])
    assert (spool.get(entry(0).key), spool.get(entry(1).key)) == (entry(0), None)
    spool.add([entry(number, priority=Priority.URGENT) for number in range(100, 200)])
    assert {each.priority for each in contents(spool)} == {Priority.URGENT}


@pytest.mark.parametrize("fault", ["max_page_count = 30", "query_only = ON"])
def test_capture_goes_on_while_the_card_is_full_or_read_only(path, monkeypatch, fault):
    monkeypatch.setattr(spool_module, "MEMORY_BYTES", 150_000)
    monkeypatch.setattr(reserve, "free_bytes", lambda _: 0)
    fill(path, 5)
    counters = Counters()
    spool = Spool(path, 10**9, counters)
    card = spool._card.store.db
    card.execute(f"PRAGMA {fault}")
    for number in range(5, 100):
        spool.add([entry(number)])
    kept = contents(spool)
    assert kept[-20:] == [entry(number) for number in range(80, 100)]
    assert len(kept) + counters.peek()["batches_evicted"] == 100
    assert spool.problem

    spool.delete([kept[0].key, kept[-1].key])
    assert contents(spool) == kept[1:-1]
    assert spool.count == len(kept) - 2
    card.execute("PRAGMA query_only = OFF")
    monkeypatch.undo()
    spool.add([entry(100)])
    spool.close()
    assert contents(Spool(path, None, Counters())) == [*kept[1:-1], entry(100)]


def test_a_note_that_the_card_refused_is_written_once_it_works_again(path):
    spool = Spool(path, None, Counters())
    spool._card.store.db.execute("PRAGMA query_only = ON")
    spool.add([], {"vin": "V"})
    spool._card.store.db.execute("PRAGMA query_only = OFF")
    spool.close()
    assert Spool(path, None, Counters()).note("vin") == "V"


def test_room_is_kept_back_and_given_up_when_the_card_fills(path, monkeypatch):
    fill(path, 300)
    spool = Spool(path, 10**9, Counters())
    spool.add([entry(300)])
    assert path.with_suffix(".reserve").stat().st_blocks * 512 >= reserve.RESERVE_BYTES
    monkeypatch.setattr(reserve, "free_bytes", lambda _: 0)
    spool._card.store.set_growing(False)
    spool.add([entry(301, size=50_000)])
    assert spool.problem == "database or disk is full"
    assert not path.with_suffix(".reserve").exists()


def test_a_spool_that_cannot_be_created_starts_in_memory(tmp_path):
    spool = Spool(tmp_path / "later" / "spool.db", 10**9, Counters())
    spool.add([entry(0)])
    assert contents(spool) == [entry(0)]
    (tmp_path / "later").mkdir()
    spool.close()
    assert contents(Spool(tmp_path / "later" / "spool.db", None, Counters())) == [entry(0)]


def zero_pages(content):
    return content[: 100 * 4096] + bytes(3 * 4096) + content[103 * 4096 :]


def flip_a_bit(content):
    place = content.index(entry(77).packed[:40]) + 20
    return content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]


def cut_short(content):
    return content[: -20 * 4096]


@pytest.mark.parametrize(
    ("damage", "least"), [(zero_pages, 150), (flip_a_bit, 199), (cut_short, 150)]
)
def test_what_is_readable_is_saved_and_the_rest_counted(path, damage, least):
    fill(path)
    path.write_bytes(damage(path.read_bytes()))
    counters = Counters()
    spool = Spool(path, 10**9, counters)
    contents(spool)
    saved = contents(spool)
    assert least <= len(saved) < 200
    assert saved == [entry(each.sequence) for each in saved]
    counted = counters.peek()
    assert counted.pop("samples_damaged", 0) <= 10 * (200 - len(saved))
    assert counted == {"spool_damaged": 1, "batches_damaged": 200 - len(saved)}
    assert path.with_suffix(".damaged").exists()
    assert spool.note("vin") == "V"


def test_the_frames_and_counts_of_a_damaged_batch_are_reported(tmp_path):
    path, counters = tmp_path / "spool.db", Counters()
    spool = Spool(path, None, earlier := Counters())
    earlier.add("frames_seen", 30)
    spool.add([entry(77, frames=8, counts={"frames_seen": 30})])
    spool.close()
    path.write_bytes(flip_a_bit(path.read_bytes()))
    assert Spool(path, None, counters).get(entry(77).key) is None
    assert (counters.peek()["frames_damaged"], counters.peek()["frames_seen"]) == (8, 30)


@pytest.mark.parametrize("seed", range(12))
def test_no_damage_stops_the_spool_or_changes_a_batch(path, seed):
    fill(path, 30)
    rng, content = random.Random(seed), bytearray(path.read_bytes())
    place, size = seed * 4096 + rng.choice([0, 3000]), rng.choice([8, 1000])
    content[place : place + size] = rng.randbytes(size)
    path.write_bytes(content)
    spool = Spool(path, 10**9, Counters())
    spool.add([entry(500)])
    contents(spool)
    saved = contents(spool)
    assert entry(500) in saved
    assert [each.packed for each in saved] == [entry(each.sequence).packed for each in saved]


def test_a_salvage_cut_short_is_taken_up_again(path):
    fill(path, 10)
    begin_salvage(path)
    spool = Spool(path, None, Counters())
    assert contents(spool) == [entry(number) for number in range(10)]
    assert sqlite3.connect(path).execute("PRAGMA journal_mode").fetchone() == ("wal",)
