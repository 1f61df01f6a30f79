"""One signal over time: choosing among the sources of a role, and integrating."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from odolake_collector.aggregate.days import MINUTE_US, SECOND_US
from odolake_collector.geo import Floats, nearest
from odolake_dbc.role import Role

Times = NDArray[np.int64]
SILENCE_US = MINUTE_US  # between samples further apart, nothing is known
_STAND_IN_US = 5 * SECOND_US  # a lesser source speaks only this far from a better one's samples


@dataclass(frozen=True, eq=False)
class Stream:
    """Its times strictly rise."""

    time_us: Times
    value: Floats

    def __len__(self) -> int:
        return len(self.time_us)

    @property
    def steps_us(self) -> Times:
        """From each sample to the next."""
        return self.time_us[1:] - self.time_us[:-1]

    def take(self, rows: Any) -> "Stream":
        return Stream(self.time_us[rows], self.value[rows])

    def between(self, start_us: int, end_us: int) -> "Stream":
        return self.take(rows_between(self.time_us, start_us, end_us))

    def at(self, time_us: Times) -> Floats:
        return np.asarray(np.interp(time_us, self.time_us, self.value))

    def near(self, time_us: int, within_us: int = SILENCE_US) -> float | None:
        if not self:
            return None
        index, found = nearest(np.array([time_us]), self.time_us, within_us)
        return float(self.value[index[0]]) if found[0] else None


EMPTY = Stream(np.empty(0, np.int64), np.empty(0))
Streams = dict[tuple[str, str, str], Stream]  # by source, message and signal


def rows_between(time_us: Times, start_us: int, end_us: int) -> slice:
    """From `start_us` up to, but without, `end_us`."""
    return slice(*time_us.searchsorted((start_us, end_us)).tolist())


def count_between(time_us: Times, start_us: int, end_us: int) -> int:
    return len(time_us) and len(time_us[rows_between(time_us, start_us, end_us)])


def firsts(keys: NDArray[Any]) -> NDArray[np.intp]:
    """Where each run of equal keys starts."""
    differs = np.ones(len(keys), np.bool_)
    np.not_equal(keys[1:], keys[:-1], out=differs[1:])
    return differs.nonzero()[0]


def serving(streams: Streams, role: Role) -> Iterator[tuple[str, Stream]]:
    """Each source of a role's signal, in the role's unit and without its void samples."""
    for source in sorted(key[0] for key in streams if key[1:] == (role.message, role.signal)):
        if not role.serves(source):
            continue
        stream = streams[source, role.message, role.signal]
        flag = streams.get((source, role.message, role.valid or ""))
        if flag and not flag.value.all():
            stream = stream.take(~nearest(stream.time_us, flag.time_us[flag.value == 0], 0)[1])
        yield (
            source,
            stream if role.factor == 1 else Stream(stream.time_us, stream.value * role.factor),
        )


def candidates(streams: Streams, roles: Iterable[Role], name: str) -> list[Stream]:
    """Best first."""
    return [found for role in roles if role.role == name for _, found in serving(streams, role)]


def blend_rows(ranked: Sequence[Times]) -> tuple[Times, Any]:
    """The times of the best source there is at each moment, and their rows among all sources'."""
    times, rows, offset = ranked[0], np.arange(len(ranked[0])), len(ranked[0])
    for lesser in ranked[1:]:
        needed = np.flatnonzero(~nearest(lesser, times, _STAND_IN_US)[1])
        places = times.searchsorted(lesser[needed])
        times, rows = (
            np.insert(times, places, lesser[needed]),
            np.insert(rows, places, needed + offset),
        )
        offset += len(lesser)
    return times, rows


def blend(ranked: Iterable[Stream]) -> Stream:
    present = [stream for stream in ranked if stream]
    if len(present) < 2:
        return present[0] if present else EMPTY
    times, rows = blend_rows([stream.time_us for stream in present])
    return Stream(times, np.concatenate([stream.value for stream in present])[rows])


def hourly_steps(rate: Stream) -> Floats:
    """The integral of a rate per hour from each sample to the next."""
    return (rate.value[1:] + rate.value[:-1]) * rate.steps_us / 7.2e9


@dataclass(frozen=True, eq=False)
class Total:
    """A running sum. It counts in whole billionths, so that the amount between two times is the
    same to the last bit wherever the sum began."""

    time_us: Times
    billionths: NDArray[np.int64]

    @classmethod
    def of(cls, time_us: Times, steps: Floats) -> Self:
        billionths = np.zeros(len(time_us), np.int64)
        np.rint(steps * 1e9).astype(np.int64).cumsum(out=billionths[1:])
        return cls(time_us, billionths)

    @classmethod
    def of_rate(cls, rate: Stream) -> Self:
        heard = rate.steps_us <= SILENCE_US
        return cls.of(rate.time_us, hourly_steps(rate) * heard)

    @classmethod
    def of_seconds(cls, stream: Stream, holds: Any = True) -> Self:
        """How long a condition held, given for the step after each sample."""
        steps_us = stream.steps_us
        return cls.of(stream.time_us, steps_us * (holds & (steps_us <= SILENCE_US)) / SECOND_US)

    def between(self, start_us: Any, end_us: Any) -> Any:
        """Of two times, or two arrays of them."""
        sums = self._at(np.array([start_us, end_us]))
        return (sums[1] - sums[0]) / 1e9

    def _at(self, time_us: Any) -> Any:
        times, sums = self.time_us, self.billionths
        if len(times) < 2:
            return np.zeros_like(time_us)
        row = times[1:-1].searchsorted(time_us, "right")
        before_us, before = times[row], sums[row]
        share = np.minimum(np.maximum((time_us - before_us) / (times[row + 1] - before_us), 0), 1)
        return before + np.rint((sums[row + 1] - before) * share).astype(np.int64)
