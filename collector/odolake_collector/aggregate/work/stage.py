"""One stage of a run: finding its stale vehicle-days, and drafting their rows anew."""

import datetime as dt
import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import pyarrow as pa

from odolake_collector.aggregate import tables
from odolake_collector.aggregate.days import ONE_DAY, Day
from odolake_collector.aggregate.draft import ROLES, SETTINGS, SIGNALS_READ, Draft
from odolake_collector.aggregate.driving.cells import cell_rows
from odolake_collector.aggregate.episodes.join import join_spells
from odolake_collector.aggregate.reading.motion import Span
from odolake_collector.aggregate.reading.reader import Reader, span_us
from odolake_collector.aggregate.work.changes import Dirty, dirty_days, mark
from odolake_collector.aggregate.work.inputs import Inputs
from odolake_collector.aggregate.work.task import (
    DRIVING,
    EPISODES,
    OUTPUTS,
    SUMMARY,
    Task,
    reach_us,
)
from odolake_collector.aggregate.work.workers import Workers

# In the order of their commits. `daily` is last of all, because it records the roles that each
# vehicle-day was done with.
STAGES = {
    SUMMARY: (tables.TRIPSUMMARY,),
    EPISODES: (tables.SPELLS, tables.FAULTS, tables.EVENTS, tables.VISITS),
    DRIVING: (tables.TRACK, tables.PASSAGES, tables.CELLS, tables.TRIPS, tables.DAILY),
}
_TASK_VALUES = 16_000_000
_FEWEST_VEHICLES = 8  # most values of a busy bus are never read, and each task opens every file


class Stage:
    def __init__(self, name: str, inputs: Inputs, drafts: Mapping[str, Draft]) -> None:
        self.name, self.inputs, self.all_drafts = name, inputs, drafts
        self.drafts = [drafts[spec.name] for spec in STAGES[name]]
        self.marks = inputs.marks(name)
        self.jobs = inputs.jobs if name == SUMMARY else ()
        self.done: dict[dt.date, set[str]] = {}

    @property
    def stale(self) -> bool:
        if self.name == SUMMARY and not self.jobs:
            return self._differs(SETTINGS)
        return any(map(self._differs, self.marks))

    def redo(self, workers: Workers) -> None:
        everyone, first_wave = self.inputs.roles.keys(), True
        dirty = self._dirty()
        self._drop_forgotten()
        for date in [date for date, vehicles in dirty.items() if vehicles is None]:
            for draft in self.drafts:
                draft.clear(date)
        wave = {
            date: set(everyone if some is None else some & everyone)
            for date, some in dirty.items()
            # A change after the period can still lengthen a trip that began in it.
            if self._in_period(date) or (self.jobs and not self._differs(SETTINGS))
        }
        while wave:
            for date, vehicles in wave.items():
                self.done.setdefault(date, set()).update(vehicles)
            following: dict[dt.date, set[str]] = {}
            for task, result in workers.results(self._tasks(wave)):
                for name, rows in result.rows.items():
                    self.all_drafts[name].replace(task.day.date, task.roles, rows)
                # A day that is redone only for one run passes on only that run.
                for each in result.crossings:
                    due = (first_wave or each.all_day) and each.into >= self.inputs.first_thawed
                    if due and each.vehicle not in self.done.get(each.into, ()):
                        following.setdefault(each.into, set()).add(each.vehicle)
            wave, first_wave = following, False
        self._finish()

    def _drop_forgotten(self) -> None:
        """A pseudonym that the vault has destroyed leaves every day, the frozen ones too."""
        for date in self._other_roles if self._differs(ROLES) else ():
            if forgotten := self._other_roles[date] - self.inputs.roles.keys():
                self.done[date] = set()
                for spec in OUTPUTS[self.name]:
                    draft = self.all_drafts[spec.name]
                    draft.replace(date, forgotten, draft.schema.empty_table())

    def _finish(self) -> None:
        drafts = self.all_drafts
        if self.name == DRIVING:
            for date in self.done:
                rows = cell_rows(drafts[tables.PASSAGES.name].read(date))
                drafts[tables.CELLS.name].clear(date)
                drafts[tables.CELLS.name].append(date, rows)
        elif self.name == EPISODES and self.done:
            vehicles = set().union(*self.done.values())
            for draft in self.drafts[1:]:  # and those that the vault has forgotten
                known = draft.read()["vehicle"].unique().to_pylist()
                vehicles |= set(known) - self.inputs.roles.keys()
            join_spells(drafts, self.inputs.tenant, vehicles, min(self.done))

    def _in_period(self, date: dt.date) -> bool:
        period = self.inputs.period
        return self.name != SUMMARY or (period is not None and period[0] <= date <= period[1])

    def _differs(self, mark_name: str) -> bool:
        return any(draft.marks[mark_name] != self.marks[mark_name] for draft in self.drafts)

    def _dirty(self) -> Dirty:
        inputs, zone, reach = self.inputs, self.inputs.tenant.timezone, reach_us(self.jobs)
        commits_read = min(draft.marks[SIGNALS_READ] for draft in self.drafts)
        # Tables that disagree on the roles were left by a run that stopped between commits.
        torn = self._differs(ROLES) and len({d.marks[ROLES] for d in self._using_roles}) > 1
        changes = None if self._differs(SETTINGS) or torn else inputs.changes(commits_read)
        if changes is None:
            dirty = dirty_days(((*span_us(file), None) for file in inputs.files), zone, 0)
            dirty |= dict.fromkeys(date for draft in self.drafts for date in draft.dates)
        else:
            dirty = dirty_days(changes, zone, reach)
            for date in self._other_roles if self._differs(ROLES) else ():
                mark(dirty, date, self._other_roles[date])
        return {date: dirty[date] for date in sorted(dirty) if date >= inputs.first_thawed}

    @property
    def _using_roles(self) -> list[Draft]:
        return [*self.drafts, self.all_drafts[tables.DAILY.name]]

    @cached_property
    def _other_roles(self) -> dict[dt.date, set[str]]:
        """Each day's vehicles that were done with roles other than those they have now."""
        daily, digests = self.all_drafts[tables.DAILY.name], self.inputs.digests

        def changed(rows: Any) -> set[str]:
            pairs = zip(rows["vehicle"].to_pylist(), rows["roles_digest"].to_pylist(), strict=True)
            return {vehicle for vehicle, used in pairs if digests.get(vehicle) != used}

        days = zip(daily.dates, daily.read_each(daily.dates, changed), strict=True)
        return {date: vehicles for date, vehicles in days if vehicles}

    def _tasks(self, wave: Mapping[dt.date, set[str]]) -> Iterator[Task]:
        inputs, stored = self.inputs, self.inputs.stored
        reader = Reader.of(inputs.signals.table.store, inputs.files)
        for date in sorted(wave):
            day, vehicles = Day.of(date, inputs.tenant.timezone), sorted(wave[date])
            values = sum(file.rows for file in reader.within(day.start_us, day.end_us))
            parts = max(math.ceil(values / _TASK_VALUES), 1)
            size = max(math.ceil(len(inputs.roles) / parts), _FEWEST_VEHICLES)
            for first in range(0, len(vehicles), size):
                yield Task(
                    self.name,
                    day,
                    {v: inputs.roles[v] for v in vehicles[first : first + size]},
                    reader,
                    inputs.tenant.location,
                    self.jobs,
                    stored.rules.rule if self.name == EPISODES else (),
                    stored.places if self.name == EPISODES else b"",
                    self._frozen,
                    self._in_period(date),
                )

    @cached_property
    def _frozen(self) -> dict[str, Span]:
        if not self.inputs.tenant.frozen_before or self.name == EPISODES:
            return {}
        spec, vehicle, *ends = (
            (tables.TRIPS, "vehicle", "start_time", "end_time")
            if self.name == DRIVING
            else (tables.TRIPSUMMARY, "DeviceID", "TripStart", "TripEnd")
        )
        rows = self.all_drafts[spec.name].read(self.inputs.first_thawed - ONE_DAY)
        spans = zip(*(rows[name].cast(pa.int64()).to_pylist() for name in ends), strict=True)
        return dict(sorted(zip(rows[vehicle].to_pylist(), spans, strict=True)))
