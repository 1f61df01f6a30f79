"""What decoding gives: a run of values for each signal, and a tally of what gave none."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from odolake_wire.frames import Rows
from odolake_wire.samples import Name, Samples

Origin = NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class Series:
    """Values of one signal, ordered by origin and then by arrival.

    Many batches are decoded at once; `origin` says which of them each value came from.
    """

    source: str
    message: str
    signal: str
    time_us: NDArray[np.int64]
    value: NDArray[np.float64]
    origin: Origin

    def __len__(self) -> int:
        return len(self.value)

    def take(self, rows: Rows) -> Self:
        return replace(
            self, time_us=self.time_us[rows], value=self.value[rows], origin=self.origin[rows]
        )


@dataclass
class Tally:
    frames: int = 0
    unknown: Counter[tuple[str, int]] = field(default_factory=Counter)  # frames by bus and id
    skipped: Counter[str] = field(default_factory=Counter)  # by reason, such as "short_frame"
    too_wide: Counter[str] = field(default_factory=Counter)  # values by MESSAGE.SIGNAL

    def skip(self, reason: str, count: int | np.integer[Any]) -> None:
        if count:
            self.skipped[reason] += int(count)

    def add(self, other: "Tally") -> None:
        self.frames += other.frames
        self.unknown += other.unknown
        self.skipped += other.skipped
        self.too_wide += other.too_wide


def groups(keys: NDArray[Any]) -> tuple[NDArray[np.intp], list[slice]]:
    """The stable order that puts equal keys side by side, and each key's part of that order.

    numpy sorts 8- and 16-bit keys by radix, many times faster than wider ones.
    """
    if not len(keys):
        return np.empty(0, np.intp), []
    keys = keys.astype(np.min_scalar_type(keys.max()), copy=False)
    order = keys.argsort(kind="stable")
    ordered = keys.take(order)
    edges = [0, *(np.flatnonzero(ordered[1:] != ordered[:-1]) + 1).tolist(), len(keys)]
    return order, list(map(slice, edges, edges[1:]))


def one_for_each_name(series: Iterable[Series]) -> list[Series]:
    """Joins series of one name, which a DBC gives if it uses a message's name for two ids."""
    named: dict[tuple[str, str, str], list[Series]] = {}
    for each in series:
        named.setdefault((each.source, each.message, each.signal), []).append(each)
    return [parts[0] if len(parts) == 1 else _joined(parts) for parts in named.values()]


def _joined(parts: list[Series]) -> Series:
    joined = replace(
        parts[0],
        time_us=np.concatenate([part.time_us for part in parts]),
        value=np.concatenate([part.value for part in parts]),
        origin=np.concatenate([part.origin for part in parts]),
    )
    return joined.take(np.lexsort((joined.time_us, joined.origin)))


def series_of_samples(samples: Samples, origin: Origin | None = None) -> Iterator[Series]:
    """NaN and infinity are not values, and are left out."""
    origin = np.zeros(len(samples), np.int32) if origin is None else origin
    order, parts = groups(samples.name)
    for part in parts:
        first, last = order[part.start], order[part.stop - 1]
        side_by_side = last - first == part.stop - 1 - part.start  # as those of a file's column
        rows = slice(first, last + 1) if side_by_side else order[part]
        columns = samples.time_us[rows], samples.value[rows], origin[rows]
        name: Name = samples.names[samples.name[first]]
        series = Series(*name, *columns)
        if (finite := np.isfinite(series.value)).any():
            yield series if finite.all() else series.take(finite)
