"""Judges the lake by what the gateways said that they read: each value stored once, or counted."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from odolake_agent.clock import PLAUSIBLE_US
from odolake_wire import names

SIGNALS = {"frames": "Number", "samples": "Mark"}
_WAYS = ("evicted", "unsaved", "overflowed", "damaged")
_FRAMES_A_STEP = 5
# Half of the longest round trip that the agent takes a time from.
_TIME_WITHIN_US = 10_000_000


def numbers_of(step):
    return {"frames": range(step * _FRAMES_A_STEP, (step + 1) * _FRAMES_A_STEP), "samples": [step]}


def losses(counts):
    return {kind: sum(counts.get(f"{kind}_{way}", 0) for way in _WAYS) for kind in SIGNALS}


class Truth:
    """What one gateway said. It speaks before and after each act that a kill may fall into."""

    def __init__(self):
        self.times_us = {}  # by step
        self.kills = 0
        self._read = set()
        self._batches, self._fates = {}, {}

    def hear(self, words):
        match words:
            case ["reading", step, time_us]:
                self.times_us[step] = time_us
            case ["read", step]:
                self._read.add(step)
            case ["batch", key, numbers, carried]:
                self._batches[key] = numbers, carried
            case ["evicted", key]:
                self._fates[key] = "given up"
            case [("settling" | "settled") as fate, keys]:
                self._fates |= dict.fromkeys(keys, fate)

    def made(self, kind):
        """The true time of each number."""
        return {n: t for step, t in self.times_us.items() for n in numbers_of(step)[kind]}

    def half_read(self, kind):
        return {n for step in self.times_us.keys() - self._read for n in numbers_of(step)[kind]}

    def counted_twice(self, kind, stored, fate):
        """A batch that the lake took, and that the gateway gave up before it heard so, is counted
        as lost. The losses that it reported are reported again."""
        return sum(
            len(numbers[kind]) + carried[kind]
            for key, (numbers, carried) in self._batches.items()
            if self._fates.get(key, "given up") == fate
            and any(stored[each].intersection(numbers[each]) for each in SIGNALS)
        )


@dataclass
class Account:
    faults: Counter
    made: int = 0
    stored: int = 0
    estimated: int = 0  # of those: of boots that never learnt the time, and marked so
    evicted: int = 0  # by the lake's counters
    unsaved: int = 0  # likewise
    counted_twice: int = 0  # of those two: see Truth.counted_twice
    in_doubt: int = 0  # a kill fell between an act and the gateway's word of it
    uncounted: int = 0
    overcounted: int = 0
    kills_uncounted: int = 0
    doubled: int = 0
    invented: int = 0
    misdated: int = 0

    @property
    def sound(self):
        miscounted = self.uncounted or self.overcounted or self.kills_uncounted
        return not (miscounted or self.doubled or self.invented or self.misdated)

    def add(self, truth, rows):
        """`rows` are all of that gateway's in the lake."""
        counts, by_signal = Counter(), defaultdict(list)
        for row in rows:
            by_signal[row["signal"]].append(row)
            if row["message"] == names.HEALTH:
                counts[row["signal"]] += int(row["value"])
        estimated = {row["stream"] for row in rows if row["message"] == names.CLOCK}
        stored = {kind: {int(r["value"]) for r in by_signal[s]} for kind, s in SIGNALS.items()}
        self.kills_uncounted += max(truth.kills - counts["unclean_stops"], 0)
        for kind, signal in SIGNALS.items():
            made = truth.made(kind)
            self.made += len(made)
            self.stored += len(stored[kind])
            self.doubled += len(by_signal[signal]) - len(stored[kind])
            self.invented += len(stored[kind] - made.keys())
            self._add_losses(truth, kind, made.keys() - stored[kind], stored, counts)
            self._add_times(made, by_signal[signal], estimated)

    def _add_losses(self, truth, kind, missing, stored, counts):
        twice = truth.counted_twice(kind, stored, "given up")
        least = len(missing - truth.half_read(kind)) + twice
        most = len(missing) + twice + truth.counted_twice(kind, stored, "settling")
        self.evicted += counts[f"{kind}_evicted"]
        self.unsaved += counts[f"{kind}_unsaved"]
        self.counted_twice += twice
        self.in_doubt += most - least
        self.uncounted += max(least - losses(counts)[kind], 0)
        self.overcounted += max(losses(counts)[kind] - most, 0)

    def _add_times(self, made, rows, estimated):
        """An estimate may be far out, but neither implausible nor after the run."""
        latest_us = max(made.values()) + _TIME_WITHIN_US
        for row in rows:
            time_us = row["time"].timestamp() * 1e6
            if row["stream"] in estimated:
                self.estimated += 1
                self.misdated += not PLAUSIBLE_US <= time_us <= latest_us
            else:
                self.misdated += abs(time_us - made.get(int(row["value"]), 0)) > _TIME_WITHIN_US
