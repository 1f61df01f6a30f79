"""Finds the moments at which a profile's triggers fire. The collector's decoder reads."""

from collections.abc import Iterator

import msgspec
import numpy as np
from numpy.typing import NDArray

from odolake_agent.profile.treatment import may_hold_faults
from odolake_dbc.context import resumed, unfinished
from odolake_dbc.decoder import Decoder
from odolake_dbc.j1939.ids import pgn_of
from odolake_dbc.layout import BusDatabase
from odolake_dbc.series import Series, series_of_samples
from odolake_wire import names
from odolake_wire.batch import Batch
from odolake_wire.frames import EXTENDED, Frames
from odolake_wire.profile import Resolved, Trigger

HARSH_M_S2 = 3.5
# Braking is measured over about a second, in which a step of 1 km/h is only 0.3 m/s².
_BRAKING_US, _LONGEST_GAP_US = 900_000, 3_000_000
_CODE_LISTS = (names.DTC_STORED, names.DTC_PENDING, names.DTC_PERMANENT, names.DTC_J1939)

Times = NDArray[np.int64]
Faults = dict[str, list[str]]  # the codes of the last read, by source and list


class Triggers:
    def __init__(self, resolved: Resolved, faults: Faults) -> None:
        """`faults` is kept up to date, so that after a restart an old fault is not new."""
        layouts = resolved.layouts or msgspec.msgpack.encode([])
        databases = msgspec.msgpack.decode(layouts, type=list[BusDatabase])
        messages = [message for each in databases for message in each.database.messages]
        self._ids = [message.can_id for message in messages]
        self._pgns = [pgn_of(message.can_id) for message in messages if message.j1939]
        self._decoder, self._context = Decoder(databases), Frames.of()
        self._triggers, self._faults = resolved.profile.trigger, faults
        self._to_kmh = {(each.message, each.signal): each.to_kmh for each in resolved.speeds}
        self._holding: set[tuple[str, str, str]] = set()
        self._speeds: dict[tuple[str, str, str], tuple[Times, NDArray[np.float64]]] = {}
        self._fired_us: dict[str, int] = {}

    def fired(self, batch: Batch) -> list[tuple[int, Trigger]]:
        series = [*self._decode(batch.frames), *series_of_samples(batch.samples)]
        faults = list(self._new_faults(series))
        braking = [self._braking(s) for s in series if (s.message, s.signal) in self._to_kmh]
        fired = []
        for trigger in self._triggers:
            times_us = faults if trigger.on == "fault" else []
            if trigger.on == "signal":
                watched = [s for s in series if f"{s.message}.{s.signal}" == trigger.signal]
                times_us = [t for each in watched for t in self._onsets(trigger, each)]
            elif trigger.on == "harsh_braking":
                times_us = [t for each in braking for t in self._onsets(trigger, each)]
            for time_us in sorted(times_us):
                last_us = self._fired_us.get(trigger.name)
                if last_us is None or time_us - last_us > trigger.rest_s * 1e6:
                    self._fired_us[trigger.name] = time_us
                    fired.append((time_us, trigger))
        return fired

    def _decode(self, frames: Frames) -> list[Series]:
        ids = frames.can_id.astype(np.int64)
        wanted = may_hold_faults(ids) | np.isin(ids, self._ids, kind="sort")
        if self._pgns:
            wanted |= (ids >= EXTENDED) & np.isin(pgn_of(ids), self._pgns, kind="sort")
        if not wanted.any():
            return []
        frames = resumed(self._context, frames.take(wanted))
        self._context = unfinished(frames)
        return self._decoder.decode(frames).series

    def _onsets(self, trigger: Trigger, series: Series) -> list[int]:
        """The times at which the condition begins to hold."""
        if not len(series):
            return []
        if trigger.equals is not None:  # a scaled value may be off in its last digit
            holds = np.isclose(series.value, trigger.equals, rtol=1e-12, atol=1e-12)
        elif trigger.below is not None:
            holds = series.value < trigger.below
        else:
            holds = series.value > (HARSH_M_S2 if trigger.above is None else trigger.above)
        key = trigger.name, series.source, series.message
        held = np.append(key in self._holding, holds[:-1])
        (self._holding.add if holds[-1] else self._holding.discard)(key)
        return list(series.time_us[holds & ~held].tolist())

    def _braking(self, speed: Series) -> Series:
        """The deceleration in m/s², wherever there is a speed from a second before."""
        key = speed.source, speed.message, speed.signal
        earlier_us, earlier = self._speeds.get(key, (speed.time_us[:0], speed.value[:0]))
        time_us, value = np.append(earlier_us, speed.time_us), np.append(earlier, speed.value)
        recent = time_us >= time_us[-1] - _LONGEST_GAP_US
        self._speeds[key] = time_us[recent], value[recent]
        before = time_us.searchsorted(speed.time_us - _BRAKING_US, "right") - 1
        gap_us = speed.time_us - time_us[before]
        known = (before >= 0) & (gap_us >= _BRAKING_US) & (gap_us <= _LONGEST_GAP_US)
        lost_m_s = (value[before] - speed.value)[known] * self._to_kmh[key[1:]] / 3.6
        rate = lost_m_s / gap_us[known] * 1e6
        return Series(*key, speed.time_us[known], rate, speed.origin[known])

    def _new_faults(self, series: list[Series]) -> Iterator[int]:
        reads: dict[str, dict[int, list[str]]] = {}
        for each in series:
            if each.message in _CODE_LISTS:
                by_time = reads.setdefault(f"{each.source} {each.message}", {})
                for time_us in each.time_us.tolist():
                    by_time.setdefault(time_us, []).append(each.signal)
        for place, by_time in reads.items():
            for time_us, signals in sorted(by_time.items()):
                codes = sorted(set(signals) - {names.DTC_COUNT})
                if set(codes).difference(self._faults.get(place, ())):
                    yield time_us
                self._faults[place] = codes
