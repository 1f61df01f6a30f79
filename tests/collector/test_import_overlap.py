"""Files that share values: each value is stored once, for as long as any of them has it."""

import random
from collections import Counter
from functools import reduce
from operator import or_

import pytest

from odolake_collector.importers import commit, recording
from odolake_collector.ingest import rows as row_writer
from odolake_collector.lake.signals import SIGNALS
from odolake_wire.batch import Batch
from tests.collector.harness import DBC, candump, count_frames


@pytest.mark.parametrize("order", ["abcj", "jabc", "bjca", "cbja"])
@pytest.mark.parametrize("at_once", [True, False])
def test_logs_and_the_file_that_joins_them_double_nothing(fleet, tmp_path, order, at_once):
    spans = {"a": range(40), "b": range(40, 80), "c": range(70, 130), "j": range(120)}
    logs = [candump(tmp_path / f"{name}.log", count_frames(spans[name])) for name in order]
    for scale in (1, 3):
        fleet.dbc_path.write_text(DBC.replace("0|32@1+ (1,0)", f"0|32@1+ ({scale},0)"))
        runs = [logs] if at_once else [[log] for log in logs]
        said = [fleet.run("import", "acme", "van-one", *r, "--dbc", fleet.dbc_path) for r in runs]
        assert "values not stored again" in "".join(said)
        assert fleet.values() == [scale * n for n in range(130)]


def table(path, rows):
    path.write_text("seconds,load\n" + "".join(f"{second},{load}\n" for second, load in rows))
    return path


def bring(fleet, path, second):
    start = f"2024-05-01T10:{second // 60:02}:{second % 60:02}Z"
    return fleet.run("import", "acme", "van-one", path, "--start", start)


def stored(fleet):
    return Counter((r["time"].minute * 60 + r["time"].second, r["value"]) for r in fleet.rows())


def test_two_drives_that_were_given_one_start_are_whole_once_it_is_mended(fleet, tmp_path):
    monday = table(tmp_path / "monday.csv", enumerate([0, 0, 0, 5, 9]))
    tuesday = table(tmp_path / "tuesday.csv", enumerate([0, 0, 0, 4, 8]))
    bring(fleet, monday, 0)
    assert "3 values not stored again" in bring(fleet, tuesday, 0)
    assert "in place of its old ones" in bring(fleet, monday, 600)
    assert stored(fleet) == Counter([*enumerate([0, 0, 0, 4, 8]), *enumerate([0, 0, 0, 5, 9], 600)])


@pytest.mark.parametrize("order", [(0, 1), (1, 0), (2, 0, 1), (0, 1, 2)])
def test_logs_with_coarse_times_that_meet_in_one_second_stay_whole(fleet, tmp_path, order):
    rows = [(0, 1), *[(1, 2)] * 5, (2, 3)]
    parts = [table(tmp_path / f"{n}.csv", of) for n, of in enumerate([rows[:3], rows[3:], rows])]
    for number in order:
        bring(fleet, parts[number], number % 2)
    assert stored(fleet) == Counter(rows)
    bring(fleet, parts[2], 600)
    assert stored(fleet) == Counter(rows + [(600 + second, load) for second, load in rows])


def test_a_chain_of_overlapping_logs_takes_two_commits(fleet, tmp_path):
    logs = [
        candump(tmp_path / f"{n}.log", count_frames(range(n, n + 14))) for n in range(0, 90, 10)
    ]
    signals = fleet.home.table(fleet.tenant, SIGNALS)
    before = signals.snapshot().version
    said = fleet.run("import", "acme", "van-one", *logs)
    assert sorted(logs, key=lambda log: said.index(str(log))) == logs
    assert (fleet.values(), signals.snapshot().version) == (list(range(94)), before + 2)


def test_positions_that_agree_only_by_half_outlast_a_tighter_policy(fleet, tmp_path):
    fleet.run("tenant", "set", "acme", "--location", "exact", "--yes")
    for name, north, east in ("a", 48.1, 11.5), ("b", 48.1001, 11.5), ("c", 48.1001, 11.5001):
        rows = "".join(f"{second},{north},{east}\n" for second in range(5))
        (path := tmp_path / f"{name}.csv").write_text("seconds,latitude,longitude\n" + rows)
        bring(fleet, path, 0)
    fleet.run("tenant", "set", "acme", "--location", "coarse", "--yes")
    assert fleet.values("latitude") == pytest.approx([48.1] * 15, abs=0.02)
    assert fleet.values("longitude") == pytest.approx([11.5] * 15, abs=0.02)


def test_rows_that_are_rewritten_meanwhile_are_compared_again(fleet, tmp_path, monkeypatch):
    first, carry_out = table(tmp_path / "a.csv", enumerate(range(9))), commit.SharedCommit.carry_out
    bring(fleet, first, 0)
    bring(fleet, table(tmp_path / "b.csv", enumerate([20, 21])), 20)

    def overtaken(self, files):
        monkeypatch.setattr(commit.SharedCommit, "carry_out", carry_out)
        bring(fleet, first, 600)
        return carry_out(self, files)

    monkeypatch.setattr(commit.SharedCommit, "carry_out", overtaken)
    bring(fleet, table(tmp_path / "c.csv", enumerate([3, 4, 5])), 3)
    assert stored(fleet) == Counter(
        [*((n, n) for n in (3, 4, 5, 20, 21)), *enumerate(range(9), 600)]
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_lake_holds_each_value_as_often_as_the_file_that_has_it_most(
    fleet, tmp_path, monkeypatch, seed
):
    batches = recording.Recording.batches

    def in_sevens(self):
        for batch, named in batches(self):
            for at in range(0, len(batch), 7):
                yield Batch(samples=batch.samples.take(slice(at, at + 7))), named

    monkeypatch.setattr(recording.Recording, "batches", in_sevens)
    monkeypatch.setattr(row_writer, "_DECODE_ROWS", 1)
    chance, files, placed = random.Random(seed), [], {}
    for number in range(4):  # its first value tells it from the others
        rows = [(0, 10 + number), *((n // 3, chance.randrange(2)) for n in range(60))]
        files.append((table(tmp_path / f"{number}.csv", rows), rows))
    for _ in range(12):
        (path, rows), start = chance.choice(files), chance.choice([0, 4, 8, 100])
        bring(fleet, path, start)
        placed[path] = Counter((start + second, load) for second, load in rows)
        assert stored(fleet) == reduce(or_, placed.values())
