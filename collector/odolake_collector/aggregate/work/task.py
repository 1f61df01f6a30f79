"""The unit of work: some vehicles, one day. It only reads, so it can run anywhere and twice."""

import datetime as dt
import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain
from typing import Any

import msgspec
import pyarrow as pa

from odolake_collector.aggregate.days import HOUR_US, ONE_DAY, Day
from odolake_collector.aggregate.driving.daily import BYTES_SENT, daily_row
from odolake_collector.aggregate.driving.track import Piece, joined_pieces, track_pieces
from odolake_collector.aggregate.driving.trips import trip_rows
from odolake_collector.aggregate.episodes import faults
from odolake_collector.aggregate.episodes.events import Rule, event_spells
from odolake_collector.aggregate.episodes.places import Place, too_fine
from odolake_collector.aggregate.episodes.visits import PlaceIndex, visit_spells
from odolake_collector.aggregate.reading.motion import REACH_US, Motion, Span
from odolake_collector.aggregate.reading.reader import Reader
from odolake_collector.aggregate.reading.streams import Streams
from odolake_collector.aggregate.summary.config import Job, spellings
from odolake_collector.aggregate.summary.rows import summary_rows, summary_runs
from odolake_collector.aggregate.tables import (
    DAILY,
    PASSAGES,
    SPELLS,
    TRACK,
    TRIPS,
    TRIPSUMMARY,
    file_schema,
)
from odolake_collector.lake.table import TableSpec
from odolake_dbc.role import ROLE_UNITS, Role

DRIVING, SUMMARY, EPISODES = "trips", "tripsummary", "episodes"
OUTPUTS = {DRIVING: (TRACK, TRIPS, PASSAGES, DAILY), SUMMARY: (TRIPSUMMARY,), EPISODES: (SPELLS,)}


@dataclass(frozen=True)
class Task:
    stage: str
    day: Day
    roles: Mapping[str, tuple[Role, ...]]  # of the vehicles to do
    reader: Reader
    location: str
    jobs: tuple[Job, ...] = ()
    rules: tuple[Rule, ...] = ()
    places: bytes = b""
    # Each vehicle's last frozen trip, whose start `signals` has lost.
    frozen: Mapping[str, Span] = field(default_factory=dict)
    in_period: bool = True  # if not, a summary only looks for runs that cross into other days


@dataclass(frozen=True)
class Crossing:
    """A vehicle's run goes on into another day, whose rows therefore depend on this one."""

    vehicle: str
    into: dt.date
    all_day: bool


@dataclass(frozen=True)
class Result:
    rows: dict[str, Any]  # by table
    crossings: list[Crossing]


def reach_us(jobs: Iterable[Job]) -> int:
    """How far from a sample its effect can be felt, other than along a run."""
    return max((job.gap_us + 1 for job in jobs), default=REACH_US)


@lru_cache(maxsize=1024)  # most of a fleet has the same roles
def roles_digest(roles: tuple[Role, ...]) -> str:
    measuring = [msgspec.structs.astuple(role) for role in roles if role.role in ROLE_UNITS]
    return hashlib.sha256(msgspec.json.encode(measuring)).hexdigest()[:12]


def perform(task: Task) -> Result:
    """Reads a little past the day's ends, and further for a vehicle whose run is not over."""
    day, reach = task.day, reach_us(task.jobs)
    work = _Work(task)
    do = {DRIVING: work.driving, SUMMARY: work.summary, EPISODES: work.episodes}[task.stage]
    waiting, beyond_us = sorted(task.roles), 2 * reach
    while waiting:
        # A summary belongs to its trip's first day, so it never needs to look further back.
        start_us = day.start_us - (reach if task.stage == SUMMARY else beyond_us)
        found = task.reader.streams(waiting, _wanted(task), start_us, day.end_us + beyond_us)
        sure = start_us + reach, day.end_us + beyond_us - reach
        waiting = [vehicle for vehicle in waiting if not do(vehicle, found.pop(vehicle), sure)]
        beyond_us = max(4 * beyond_us, 6 * HOUR_US)
    return Result({spec.name: work.table(spec) for spec in OUTPUTS[task.stage]}, work.crossings)


class _Work:
    """Each stage's method does one vehicle, or returns False if a run leaves the `sure` span."""

    def __init__(self, task: Task) -> None:
        self.task, self.day = task, task.day
        self.rows: dict[str, list[Any]] = defaultdict(list)
        self.crossings: list[Crossing] = []
        if task.stage == DRIVING:
            self.values = task.reader.census(sorted(task.roles), self.day.start_us, self.day.end_us)

    def driving(self, vehicle: str, streams: Streams, sure: Span) -> bool:
        if not self.values[vehicle] and not streams:
            return True
        roles = self.task.roles[vehicle]
        motion = Motion(streams, roles, self.task.location)
        runs = self._touching(motion.runs)
        if any(start_us < sure[0] or end_us > sure[1] for start_us, end_us in runs):
            return False
        self._note_crossings(vehicle, runs)
        motion.trips = self._resumed(vehicle, motion.trips)
        trips = [trip for trip in motion.trips if trip[0] in self.day]
        self.rows[TRIPS.name] += trip_rows(vehicle, motion, trips)
        for piece in track_pieces(vehicle, motion, self.day):
            self.rows[piece.table].append(piece)
        if values := self.values[vehicle]:
            row = daily_row(vehicle, motion, self.day, values)
            row |= {"trips": len(trips), "roles_digest": roles_digest(roles)}
            self.rows[DAILY.name].append(row)
        return True

    def summary(self, vehicle: str, streams: Streams, sure: Span) -> bool:
        jobs = [job for job in self.task.jobs if job.vehicles is None or vehicle in job.vehicles]
        found = [self._touching(summary_runs(job, streams)) for job in jobs]
        if any(start in self.day and end > sure[1] for start, end in chain(*found)):
            return False
        for job, runs in zip(jobs, found, strict=True):
            self._note_crossings(vehicle, runs)
            resumed = self._resumed(vehicle, runs)
            trips = [(a, b) for a, b in resumed if a in self.day and b - a >= job.shortest_us]
            if self.task.in_period:
                self.rows[TRIPSUMMARY.name] += summary_rows(vehicle, job, streams, trips)
        return True

    def episodes(self, vehicle: str, streams: Streams, sure: Span) -> bool:
        task = self.task
        if streams:
            motion = Motion(streams, task.roles[vehicle], task.location if _moves(task) else "none")
            spells = [*faults.fault_spells(motion, self.day)]
            spells += event_spells(task.rules, motion, self.day)
            if task.places:
                spells += visit_spells(_index(task.places, task.location), motion.fixes, self.day)
            self.rows[SPELLS.name] += ((vehicle, *msgspec.structs.astuple(s)) for s in spells)
        return True

    def table(self, spec: TableSpec) -> Any:
        rows, schema = self.rows[spec.name], file_schema(spec)
        if not rows or isinstance(rows[0], dict):
            return pa.Table.from_pylist(rows, schema)
        if isinstance(rows[0], Piece):
            return joined_pieces(rows, schema)
        return pa.table(list(map(list, zip(*rows, strict=True))), schema=schema)

    def _touching(self, runs: list[Span]) -> list[Span]:
        return [run for run in runs if run[0] < self.day.end_us and run[1] >= self.day.start_us]

    def _resumed(self, vehicle: str, runs: list[Span]) -> list[Span]:
        """What is left of a frozen trip gets its true start back, and so is no new trip."""
        began_us, ended_us = self.task.frozen.get(vehicle, (0, 0))
        return [(began_us if began_us < a <= ended_us else a, b) for a, b in runs]

    def _note_crossings(self, vehicle: str, runs: list[Span]) -> None:
        for start_us, end_us in runs:
            ways = {-ONE_DAY: start_us < self.day.start_us, ONE_DAY: end_us >= self.day.end_us}
            for step in filter(ways.get, ways):
                self.crossings.append(Crossing(vehicle, self.day.date + step, all(ways.values())))


def _moves(task: Task) -> bool:
    """Whether the episodes depend on speed or position. Trouble codes alone do not."""
    return bool(task.places) or any(rule.signal == "speed" for rule in task.rules)


def _wanted(task: Task) -> set[tuple[str, str | None]]:
    if task.stage == SUMMARY:
        return {(n, None) for job in task.jobs for name in job.messages for n in spellings(name)}
    wanted: set[tuple[str, str | None]] = {BYTES_SENT}
    needed = set(ROLE_UNITS)
    if task.stage == EPISODES:
        wanted = {*faults.WANTED, *(name for rule in task.rules for name in rule.wanted)}
        needed = {"odometer", *(rule.signal for rule in task.rules)}
        needed |= {"latitude", "longitude"} if _moves(task) else set()
    for role in chain(*set(task.roles.values())):
        if role.role in needed:
            wanted |= {(role.message, role.signal), (role.message, role.valid or role.signal)}
    return wanted


@lru_cache(maxsize=4)
def _index(document: bytes, location: str) -> PlaceIndex:
    """Without the places that a policy tightened since they were stored can no longer see."""
    places = msgspec.json.decode(document, type=list[Place])
    refused = set(too_fine(places, location))
    return PlaceIndex([place for place in places if place.name not in refused])
