"""Values that already have a name (GNSS fixes, counters, app exports), as columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from odolake_wire.frames import Rows


class Name(NamedTuple):
    source: str
    message: str
    signal: str


class Sample(NamedTuple):
    time_us: int
    name: Name
    value: float


@dataclass(frozen=True, eq=False)
class Samples:
    """Values of one reading, such as a fix, share a source, a message and a time."""

    names: tuple[Name, ...]
    time_us: NDArray[np.int64]
    name: NDArray[np.int32]  # index into `names`
    value: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.time_us)

    @classmethod
    def of(cls, samples: Iterable[Sample] = ()) -> Self:
        rows = list(samples)
        names = {name: index for index, name in enumerate(dict.fromkeys(r.name for r in rows))}
        return cls(
            names=tuple(names),
            time_us=np.array([row.time_us for row in rows], np.int64),
            name=np.array([names[row.name] for row in rows], np.int32),
            value=np.array([row.value for row in rows], np.float64),
        )

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        parts = [part for part in parts if len(part)]
        if len(parts) < 2:
            return parts[0] if parts else cls.of()
        names: dict[Name, int] = {}
        renumbered = {
            own: np.array([names.setdefault(name, len(names)) for name in own], np.int32)
            for own in dict.fromkeys(part.names for part in parts)
        }
        return cls(
            names=tuple(names),
            time_us=np.concatenate([part.time_us for part in parts]),
            name=np.concatenate([renumbered[part.names][part.name] for part in parts]),
            value=np.concatenate([part.value for part in parts]),
        )

    def take(self, rows: Rows) -> Self:
        return replace(
            self, time_us=self.time_us[rows], name=self.name[rows], value=self.value[rows]
        )

    def shifted(self, offset_us: int) -> Self:
        return type(self)(self.names, self.time_us + offset_us, self.name, self.value)

    def rows(self) -> list[Sample]:
        columns = (self.time_us.tolist(), self.name.tolist(), self.value.tolist())
        return [Sample(t, self.names[name], value) for t, name, value in zip(*columns, strict=True)]
