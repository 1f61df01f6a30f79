"""Many samples as the few that draw the same line."""

import numpy as np

from odolake_collector.aggregate.streams import Stream
from odolake_collector.geo import Floats

_GAP_US = 60_000_000


def thinned(stream: Stream, start_us: int, step_us: int) -> Stream:
    """The first, least, greatest and last sample of each step from `start_us`. Thinning parts of
    a stream, and then what is left of them together, gives the same."""
    if not (finite := np.isfinite(stream.value)).all():
        stream = stream.take(finite)
    if not stream:
        return stream
    first, last = ((int(t) - start_us) // step_us for t in stream.time_us[[0, -1]])
    starts = np.unique(stream.time_us.searchsorted(start_us + np.arange(first, last + 1) * step_us))
    ends, rows = np.r_[starts[1:], len(stream)], []
    for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
        values = stream.value[start:end]
        rows += start, start + values.argmin(), start + values.argmax(), end - 1
    return stream.take(np.unique(rows))


def step_of(start_us: int, end_us: int, steps: int) -> int:
    return max(-(-(end_us - start_us) // steps), 1)


def line(stream: Stream, step_us: int) -> dict[str, Floats]:
    """With a break wherever the signal was silent, so that no line is drawn through a night."""
    time_ms, steps_us = stream.time_us / 1000, np.diff(stream.time_us)
    usual_us = np.median(steps_us) if len(steps_us) else 0
    gaps = np.flatnonzero(steps_us > max(_GAP_US, 2 * step_us, 5 * usual_us))
    return {
        "time_ms": np.insert(time_ms, gaps + 1, time_ms[gaps]),
        "value": np.insert(stream.value, gaps + 1, np.nan),
    }
