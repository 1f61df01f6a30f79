"""What a run did: its report, and its rows in `runs`."""

import contextlib
import datetime as dt
import secrets
import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field

import pyarrow as pa

from odolake_collector.aggregate.days import date_at
from odolake_collector.aggregate.draft import Draft

_KEPT = dt.timedelta(days=30)
_FILE_ROWS = 4000  # the newest file is written again by every run


@dataclass
class Step:
    stage: str
    started_at: int = field(default_factory=lambda: time.time_ns() // 1000)
    seconds: float = 0.0
    vehicle_days: int = 0
    rows: int = 0
    error: str | None = None


@dataclass
class Report:
    steps: list[Step] = field(default_factory=list)  # none if nothing had changed
    rows: dict[str, int] = field(default_factory=dict)  # of each table that the run committed
    warnings: list[str] = field(default_factory=list)
    events_posted: int = 0

    @property
    def changed(self) -> bool:
        return bool(self.steps)

    @contextlib.contextmanager
    def step(self, stage: str) -> Iterator[Step]:
        self.steps.append(step := Step(stage))
        started_s = time.perf_counter()
        try:
            yield step
        finally:
            step.seconds = time.perf_counter() - started_s


def record(
    runs: Draft, report: Report, zone: str, version: int | None, marks: Mapping[str, int]
) -> None:
    run = {"run_id": secrets.token_hex(8), "signals_version": version}
    rows = pa.Table.from_pylist([run | asdict(step) for step in report.steps], runs.schema)
    today = date_at(time.time_ns() // 1000, zone)
    for date in runs.dates:
        if date < today - _KEPT:
            runs.clear(date)
    runs.append(today, rows, _FILE_ROWS)
    runs.commit(marks)
