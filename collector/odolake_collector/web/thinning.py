"""Many samples as the few that draw the same line."""

import numpy as np

from odolake_collector.aggregate.reading.streams import Stream
from odolake_collector.geo import Floats

_GAP_US = 60_000_000


def thinned(stream: Stream, steps: int) -> Stream:
    """The first, least, greatest and last sample of each step. A step is a power of two, so those
    of a part fit in those of the whole, and thinning parts before the whole loses no peak."""
    if not (finite := np.isfinite(stream.value)).all():
        stream = stream.take(finite)
    if not stream:
        return stream
    step_us = _step_us(stream, steps)
    first, last = stream.time_us[[0, -1]] // step_us
    starts = np.unique(stream.time_us.searchsorted(np.arange(first, last + 1) * step_us))
    counts = np.diff(starts, append=len(stream))
    rows = [starts, starts + counts - 1]
    for extreme in (np.minimum, np.maximum):
        at_peak = np.flatnonzero(
            stream.value == extreme.reduceat(stream.value, starts).repeat(counts)
        )
        rows.append(at_peak[at_peak.searchsorted(starts)])
    return stream.take(np.unique(rows))


def line(stream: Stream, steps: int) -> dict[str, Floats]:
    """Thinned, and broken wherever the signal was silent, so that no line crosses a night."""
    stream = thinned(stream, steps)
    time_ms, apart_us = stream.time_us / 1000, np.diff(stream.time_us)
    if not len(apart_us):
        return {"time_ms": time_ms, "value": stream.value}
    longest_us = max(_GAP_US, 2 * _step_us(stream, steps), 5 * float(np.median(apart_us)))
    gaps = np.flatnonzero(apart_us > longest_us)
    return {
        "time_ms": np.insert(time_ms, gaps + 1, time_ms[gaps]),
        "value": np.insert(stream.value, gaps + 1, np.nan),
    }


def _step_us(stream: Stream, steps: int) -> int:
    return 1 << (int(stream.time_us[-1] - stream.time_us[0]) // steps).bit_length()
