"""One vehicle's rows of `tripsummary`."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from odolake_collector.aggregate.days import SECOND_US, moment
from odolake_collector.aggregate.reading.motion import Span
from odolake_collector.aggregate.reading.streams import Streams
from odolake_collector.aggregate.summary.config import Job, matches
from odolake_collector.geo import Floats


def _median(values: Floats) -> Any:
    middle = len(values) // 2
    parted = np.partition(values, middle)
    return parted[middle] if len(values) % 2 else (parted[:middle].max() + parted[middle]) / 2


_FUNCTIONS: dict[str, Callable[[Floats], Any]] = {
    "min": np.minimum.reduce,
    "max": np.maximum.reduce,
    "avg": lambda values: values.sum() / len(values),
    "median": _median,
    "sum": np.add.reduce,
    "first": lambda values: values[0],
    "last": lambda values: values[-1],
    "delta_sum": lambda values: values[-1] - values[0],
    "delta_sum_pos": lambda values: np.maximum(values[1:] - values[:-1], 0).sum(),
    "delta_sum_neg": lambda values: np.minimum(values[1:] - values[:-1], 0).sum(),
}


def summary_runs(job: Job, streams: Streams) -> list[Span]:
    """Runs of the trip identifier's times, those too short for a trip among them."""
    pieces: list[Span] = []
    for stream in _of_message(streams, job.details.trip_identifier.message).values():
        times = stream.time_us
        gaps = np.flatnonzero(stream.steps_us > job.gap_us)
        starts, ends = times[gaps + 1].tolist(), times[gaps].tolist()
        pieces += zip([int(times[0]), *starts], [*ends, int(times[-1])], strict=True)
    runs: list[Span] = []
    for start_us, end_us in sorted(pieces):
        if runs and start_us - runs[-1][1] <= job.gap_us:
            runs[-1] = runs[-1][0], max(runs[-1][1], end_us)
        else:
            runs.append((start_us, end_us))
    return runs


def summary_rows(
    vehicle: str, job: Job, streams: Streams, trips: list[Span]
) -> Iterator[tuple[Any, ...]]:
    """In the order of the table's columns."""
    messages = {name: _of_message(streams, name) for name in job.messages}
    for start_us, end_us in trips:
        trip = start_us, end_us, f"{vehicle}_{moment(start_us):%Y%m%dT%H%M%S.%f}", job.cluster
        for each in job.details.aggregations:
            within = [
                (key[2], part)
                for key, stream in messages[each.message].items()
                if (part := stream.between(start_us, end_us + 1))
            ]
            if not within:
                continue
            first_us = min(part.time_us[0] for _, part in within)
            duration_s = int(max(part.time_us[-1] for _, part in within) - first_us) / SECOND_US
            for signal in each.signal:
                # Two senders of one signal are never mixed: the one that said most speaks.
                sources = (part.value for name, part in within if name == signal)
                if (values := max(sources, key=len, default=None)) is None:
                    continue
                named, counted = (vehicle, each.message, signal), (len(values), duration_s)
                for name in each.aggregation:
                    yield *named, name, float(_FUNCTIONS[name](values)), *counted, *trip


def _of_message(streams: Streams, name: str) -> Streams:
    return {key: streams[key] for key in sorted(streams) if matches(name, *key[:2])}
