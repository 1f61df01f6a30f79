"""A lake after a long life: the cost of a commit, and of a small query among very many values.

python -m benchmarks.large_lake [COMMITS [VALUES]]
"""

import json
import os
import statistics
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.measure import best_of, verdict
from benchmarks.programs import isolate, run, scratch
from odolake_collector.ingest import inbox
from odolake_collector.lake.signals import SIGNALS, to_arrow
from odolake_collector.lake.table import DAY_US, date_of
from odolake_collector.query import query
from odolake_collector.upkeep.tidy import tidy
from odolake_dbc.series import Series
from tests.collector.harness import T0, Fleet, Running, counting

COMMITS, VALUES = 10_000, 500_000_000
VEHICLES, SIGNAL_COUNT, DAYS = 50, 50, 5
_SAMPLE = 100
_COMMITS_AN_HOUR = 720  # one every 5 s, as a vehicle sends; that time is simulated
_COMMITS_AN_UPKEEP = 120


def age_log(table):
    """Dates the entries that would by now be over an hour old."""
    oldest_kept = table.snapshot().version - _COMMITS_AN_HOUR
    for path in Path(table.store.url, "_delta_log").glob("0*"):
        if int(path.name[:20]) < oldest_kept:
            os.utime(path, (0, 0))


def commits(folder, count):
    inbox.LINGER_S = 0
    fleet = Fleet.at(folder)
    table, times_s = fleet.home.table(fleet.tenant, SIGNALS), []
    with Running(fleet) as running:
        for sequence in range(count + _SAMPLE):
            if sequence == count or (0 < sequence < count and sequence % _COMMITS_AN_UPKEEP == 0):
                age_log(table)
                tidy(fleet.home, fleet.name, thorough=True)
            message = fleet.sealed(counting(sequence), sequence)
            started = time.perf_counter()
            running.send(message)
            running.receipts(1)
            times_s.append(time.perf_counter() - started)
    assert fleet.values() == list(range(5 * len(times_s)))
    first_ms, last_ms = (1000 * statistics.mean(s) for s in (times_s[1:_SAMPLE], times_s[count:]))
    judged = verdict(last_ms <= 2 * first_ms)
    print(
        f"a commit, batch to acknowledgement: first {first_ms:.3g} ms; after {count:,} and upkeep"
        f" {last_ms:.3g} ms; {last_ms / first_ms:.2f}x, target 2x at most {judged}",
        flush=True,
    )


def fill(table, values):
    """Random walks, in files as ingest writes them: each has every vehicle and signal."""
    each, chance = 400, np.random.default_rng(1)
    files_a_day = values // (VEHICLES * SIGNAL_COUNT * each * DAYS)
    origin = np.arange(VEHICLES, dtype=np.int32).repeat(each)
    labels = {
        name: [f"{name[0]}{n:016x}" for n in range(VEHICLES)] for name in ("vehicle", "stream")
    }
    for day in range(DAYS):
        day_us, files = (T0 // DAY_US + day) * DAY_US, []
        for number in range(files_a_day):
            steps = np.tile(np.arange(each), VEHICLES) + number * each
            time_us = day_us + steps * 100_000 + chance.integers(0, 500, len(steps))
            walks = chance.integers(-2, 3, (SIGNAL_COUNT, len(steps))).cumsum(axis=1) / 10
            series = [
                Series("can0", f"M{n // 5}", f"S{n}", time_us, w, origin)
                for n, w in enumerate(walks)
            ]
            files.append(table.upload(to_arrow(series, labels), date_of(day_us)))
        table.snapshot().commit(files)
    return files_a_day * each


def small_query(folder, values):
    fleet = Fleet.at(folder)
    expected = fill(fleet.home.table(fleet.tenant, SIGNALS), values)
    upkeep_s, _ = best_of(1, lambda: tidy(fleet.home, fleet.name, thorough=True))
    sql = (
        f"SELECT time, value FROM signals WHERE vehicle = 'v{17:016x}' AND signal = 'S23'"
        f" AND date = '{date_of(T0 + 2 * DAY_US)}'"
    )
    command = "odolake", "sql", fleet.name, sql, "--format", "json"
    costs = [run(*command, folder=folder) for _ in range(5)]
    command_s, printed = min((cost.wall_s, cost.output) for cost in costs)
    call_s, rows = best_of(5, lambda: query(fleet.home, fleet.name, sql).read_all())
    assert len(json.loads(printed)) == rows.num_rows == expected
    print(
        f"{expected:,} values of one signal, vehicle and day among {values:,}: `odolake sql`"
        f" {command_s:.3g} s, target 0.5 s {verdict(command_s < 0.5)};"
        f" from Python {call_s:.3g} s; compacting them all took {upkeep_s:.0f} s",
        flush=True,
    )


def main() -> None:
    isolate()
    count, values = (*map(int, sys.argv[1:]), *(COMMITS, VALUES)[len(sys.argv) - 1 :])
    for work, size in ((commits, count), (small_query, values)):
        with scratch() as folder:
            if size:
                work(folder, size)


if __name__ == "__main__":
    main()
