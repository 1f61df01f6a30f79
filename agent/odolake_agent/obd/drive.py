"""Polling, from the moment that the vehicle is found on until it seems off."""

from collections.abc import Callable, Collection, Iterator
from typing import Literal

from odolake_agent.obd.client import Client, asks_for_vin
from odolake_agent.obd.clock import Clock, now_s
from odolake_agent.obd.exchange import CODE_SERVICES, Reply, Request, Service, frames_of
from odolake_agent.obd.live import LiveReader
from odolake_agent.obd.parking import Vitals
from odolake_agent.obd.schedule import Schedule, pid_periods_s
from odolake_agent.obd.vetting import vin_in
from odolake_agent.sources import Sink
from odolake_dbc.obd.ranges import SCALED_BY
from odolake_wire.obd_config import Obd

SILENT_S = 12.0  # without a reply
STILL_S = 30.0  # with replies, but no sign of life in them
_CODES_EVERY_S = 60.0
_SURVEY_EVERY_S = 300.0
_LONGEST_PAUSE_S = 1.0

_Job = int | Request | Literal["codes", "survey"]  # a number is a PID


class Drive:
    def __init__(
        self, client: Client, settings: Callable[[], Obd], sink: Sink, clock: Clock, bus: str | None
    ) -> None:
        """Replies are filed under `bus`, or left to whatever else captures it if that is None."""
        self._client, self._current, self._settings = client, settings, settings()
        self._periods_s: dict[int, float] = {}
        self._sink, self._clock, self._bus = sink, clock, bus
        self._live = LiveReader(client)
        self._schedule: Schedule[_Job] = Schedule()
        self._makers = {Request.of_maker(each): each.every_s for each in self._settings.requests}
        self._chore: Iterator[list[Reply]] | None = None
        self._chores_turn = False
        self._stored: set[tuple[int, bytes]] = set()
        self._vin: str | None = None
        self._ranges: set[int] = set()  # the PIDs by which an ECU announces its own

    def run(self, moving: Callable[[], bool]) -> None:
        """`moving` is a sign of life from outside OBD-II."""
        clock, vitals = self._clock, Vitals()
        self._survey()
        answered_s = alive_s = now_s(clock)
        self._schedule.update([("survey", _SURVEY_EVERY_S)], answered_s + _SURVEY_EVERY_S)
        self._schedule.update(self._makers.items(), answered_s)
        # With only makers' values to ask for, the gap between two requests is no silence.
        silent_s = SILENT_S + (0 if self._client.ecus else min(self._makers.values(), default=0))
        while now_s(clock) - answered_s < silent_s and now_s(clock) - alive_s < STILL_S:
            replies = self._step()
            if replies:
                answered_s = now_s(clock)
                if self._bus is not None:
                    self._sink.add_frames(frames_of(replies, self._bus))
            if vitals.show_life(replies) or moving():
                alive_s = now_s(clock)

    def _step(self) -> list[Reply]:
        """One request, or one pause."""
        if self._current() != self._settings:  # a new profile
            self._settings = self._current()
            self._schedule.remove(self._periods_s)
            self._schedule_pids()
        wait_s = self._schedule.wait_s(now_s(self._clock))
        if self._chore:
            # A chore takes turns with the schedule, however busy that is.
            self._chores_turn = wait_s > 0 or not self._chores_turn
            if self._chores_turn:
                replies = next(self._chore, None)
                self._chore = None if replies is None else self._chore
                return replies or []
        self._clock.pause(min(wait_s, _LONGEST_PAUSE_S))
        if wait_s > _LONGEST_PAUSE_S:
            return []
        jobs = self._schedule.take(now_s(self._clock), self._live.batch_size, self._can_share)
        match jobs[0]:
            case "codes":
                self._chore = self._chore or self._read_codes()
            case "survey":
                self._survey()
            case Request() as request:
                return self._read_makers(request)
            case _:
                wanted = [job for job in jobs if isinstance(job, int)]
                return self._live.read(wanted) + self._read_ranges(wanted)
        return []

    def _read_ranges(self, wanted: Collection[int]) -> list[Reply]:
        """A batch decodes alone, so an ECU's own ranges go with every value that they change."""
        pids = (pid for pid in self._ranges if not set(SCALED_BY[pid]).isdisjoint(wanted))
        return [reply for pid in pids if pid not in wanted for reply in self._live.read([pid])]

    def _can_share(self, job: _Job) -> bool:
        return isinstance(job, int) and self._live.can_share(job)

    def _survey(self) -> None:
        """Who this is and what it offers. The VIN comes first, as it decides whose data follows."""
        client = self._client
        if not client.ecus:  # only a maker's ECU had answered, but the others may have started
            client.discover()
        if client.ecus:
            if not self._vin:
                self._note_vin(client.read_vin())
            client.discover()
            self._live.probe()
            self._ranges |= {
                pid for pid in SCALED_BY if any(any(r.payload[2:]) for r in self._live.read([pid]))
            }
            self._schedule_pids()
            self._schedule.update([("codes", _CODES_EVERY_S)], now_s(self._clock))
        for request in self._makers:
            if asks_for_vin(request) and not self._vin:
                self._read_makers(request)

    def _schedule_pids(self) -> None:
        periods_s = pid_periods_s(self._client.live_pids(), self._settings)
        self._periods_s |= periods_s
        self._schedule.update(periods_s.items(), now_s(self._clock))

    def _note_vin(self, vin: str | None) -> None:
        if vin and not self._vin:
            self._vin = vin
            self._sink.set_vin(vin)

    def _read_makers(self, request: Request) -> list[Reply]:
        replies = self._client.ask(request).replies
        if asks_for_vin(request):
            self._note_vin(vin_in(replies[0].payload) if replies else None)
            return []
        return [r for r in replies if not self._vin or self._vin.encode() not in r.payload]

    def _read_codes(self) -> Iterator[list[Reply]]:
        known = self._stored
        for service in CODE_SERVICES:
            replies = self._client.read_codes(service)
            if service == Service.STORED_CODES and replies:
                self._stored = {(reply.ecu, reply.payload) for reply in replies if reply.payload[1]}
            yield replies
        if self._stored - known:
            for replies in self._client.read_freeze_frame():
                yield replies + self._read_ranges([*range(0x4F)])
