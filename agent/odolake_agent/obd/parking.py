"""Whether the vehicle is switched on, and when a parked one is worth a probe. No I/O."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from odolake_agent.obd.exchange import Reply
from odolake_agent.obd.schedule import ENGINE_SPEED, RUN_TIME, VEHICLE_SPEED
from odolake_agent.obd.vetting import pids_in

_STEP_V = 0.5
_READINGS = 5  # that a new voltage is compared with
_BUS_ASLEEP_S = 6.0
_NEW_SENDERS = 3  # an adapter sees only part of a busy bus, so one or two mean nothing
_FORGET_SENDER_S = 900.0
_FREE_PROBES = 6  # enough for loading the boot and getting in
_FIRST_HOLD_S = 30.0
_CALM_S = 600.0


class Vitals:
    """Hybrids, EVs and stop-start engines stand at lights with no rpm, but SAE J1979 keeps their
    run time counting. A vehicle that is off, even one that is charging, shows none of the three.
    """

    def __init__(self) -> None:
        self._run_times: dict[int, bytes] = {}

    def show_life(self, replies: Iterable[Reply]) -> bool:
        alive = False
        for reply in replies:
            for pid, data in pids_in(reply.payload):
                real = any(data) and data.count(0xFF) < len(data)  # all ones is "not available"
                if pid in (ENGINE_SPEED, VEHICLE_SPEED):
                    alive |= real
                elif pid == RUN_TIME:
                    alive |= real and data > self._run_times.get(reply.ecu, data)
                    self._run_times[reply.ecu] = data
        return alive


class Cue(StrEnum):
    VOLTAGE = "a step in voltage"
    BUS = "traffic on a bus that was asleep"
    SENDERS = "new traffic on the bus"
    ACTIVITY = "traffic on a captured bus that was asleep"
    MOTION = "motion"
    ADAPTER = "the adapter's return"


@dataclass
class _Record:
    probes: int = 0  # that found nothing
    probed_s: float = -math.inf
    raised_s: float = -math.inf
    waiting: bool = False


class Cues:
    """A cue is a change, never a level: a charging EV holds its voltage high and its bus awake.

    A kind of cue that keeps crying wolf waits twice as long each time, until it has been calm for
    ten minutes. The other kinds are not held up by it.
    """

    def __init__(self) -> None:
        self._records = {cue: _Record() for cue in Cue}
        self._volts: deque[float] = deque(maxlen=_READINGS)
        self._heard_s: dict[int, float] = {}
        self._traffic_s = self._activity_s = -math.inf
        self._motion_us: int | None = None

    def note_voltage(self, volts: float | None, now_s: float, expected: bool = False) -> None:
        """What is `expected` is learned from, but raises no cue."""
        if volts is None:
            return
        if expected or any(round(abs(volts - before), 2) >= _STEP_V for before in self._volts):
            self._volts.clear()
            if not expected:
                self.note(Cue.VOLTAGE, now_s)
        self._volts.append(volts)

    def note_traffic(self, ids: set[int], now_s: float, expected: bool = False) -> None:
        if not ids:
            if now_s - self._traffic_s > _BUS_ASLEEP_S:
                self._heard_s.clear()
            return
        new = sum(now_s - self._heard_s.get(each, -math.inf) > _FORGET_SENDER_S for each in ids)
        if not expected and (not self._heard_s or new >= _NEW_SENDERS):
            self.note(Cue.SENDERS if self._heard_s else Cue.BUS, now_s)
        self._heard_s.update(dict.fromkeys(ids, now_s))
        self._traffic_s = now_s

    def note_activity(self, last_us: int | None, now_s: float, expected: bool = False) -> None:
        if last_us is None:
            return
        gap_s, self._activity_s = last_us / 1e6 - self._activity_s, last_us / 1e6
        if not expected and gap_s > _BUS_ASLEEP_S:
            self.note(Cue.ACTIVITY, now_s)

    def note_motion(self, last_us: int | None, now_s: float, expected: bool = False) -> None:
        """Traffic is worth a look only when it begins, but motion is for as long as it lasts."""
        if not expected and last_us != self._motion_us:
            self.note(Cue.MOTION, now_s)
        self._motion_us = last_us

    def note(self, cue: Cue, now_s: float) -> None:
        record = self._records[cue]
        if not record.waiting and now_s - max(record.raised_s, record.probed_s) > _CALM_S:
            record.probes = 0
        record.raised_s, record.waiting = now_s, True

    def take(self, now_s: float) -> Cue | None:
        """The cue that buys a probe now. That probe serves all others that are waiting, too."""
        waiting = {cue: record for cue, record in self._records.items() if record.waiting}
        for cue, record in waiting.items():
            excess = record.probes - _FREE_PROBES
            if excess < 0 or now_s - record.probed_s >= _FIRST_HOLD_S * 2**excess:
                record.probes += 1
                record.probed_s = now_s
                for each in waiting.values():
                    each.waiting = False
                return cue
        return None
