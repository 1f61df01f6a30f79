"""What every reader offers, and what the user can tell it."""

import io
import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np

from odolake_dbc.logs.files import open_bytes, share_read
from odolake_dbc.logs.times import possible
from odolake_wire.errors import OdolakeError
from odolake_wire.samples import Name, Samples

BLOCK_BYTES = 4 << 20

NO_TIME = "rows without a readable time"
IMPOSSIBLE_TIME = "values dated before 1990 or after 2099"
CUT_LINE = "lines cut short"


@dataclass(frozen=True)
class ReadOptions:
    start_us: int | None = None  # the time of the first sample, where times are relative
    zone: str | None = None  # the zone of local times
    day_first: bool | None = None
    time_column: str | None = None  # may state a unit that the file leaves out: `time[ms]`
    where: tuple[tuple[str, str], ...] = ()  # only rows whose column has this value
    keep_dated: bool = False  # `start_us` was given for many files, and spares those with a date
    name: str | None = None  # the file's original name, where the path is a temporary copy
    message: str | None = None  # the MESSAGE folder of a CANedge Parquet file


class Export(ABC):
    """One file. `skipped` and `notes` are complete once `chunks` has run to its end."""

    format: str

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.options = path, options
        self.units: dict[Name, str] = {}
        self.skipped: Counter[str] = Counter()
        self.notes: list[str] = []
        self.vehicles: list[str] = []
        self.vehicle_column: str | None = None
        self._progress = 0.0

    def chunks(self) -> Iterator[Samples]:
        """The file's samples, from its start. No chunk is empty."""
        self._expect_one_vehicle()
        self.skipped.clear()
        found = False
        for samples in self._read():
            dated = possible(samples.time_us)
            self.skip(IMPOSSIBLE_TIME, len(samples) - np.count_nonzero(dated))
            if dated.any():
                found = True
                yield samples if dated.all() else samples.take(dated)
        if not found:
            raise OdolakeError(f"it is {self.format} but holds no timed data{self._why_empty()}")
        self._progress = 1.0

    def by_vehicle(self) -> Iterator[tuple[str, "Export"]]:
        """Each vehicle that the file names and its rows, to be read before the next is taken."""
        next(self.chunks())  # so that most refusals come before a device is added
        return ((vehicle, self) for vehicle in self.vehicles)

    def progress(self) -> float:
        """The share of the file that has been read, from 0 to 1."""
        return self._progress

    def skip(self, reason: str, count: int | np.integer = 1) -> None:
        if count:
            self.skipped[reason] += int(count)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    @abstractmethod
    def _read(self) -> Iterator[Samples]: ...

    def _expect_one_vehicle(self) -> None:
        if len(self.vehicles) > 1:
            raise OdolakeError(
                f"its rows belong to {len(self.vehicles)} vehicles; "
                "import them all with --device-from-column, or one with "
                f"--where {self.vehicle_column}=VALUE"
            )

    def _why_empty(self) -> str:
        return self._reasons()

    def _reasons(self) -> str:
        reasons = ", ".join(f"{reason}: {count}" for reason, count in self.skipped.items())
        return f" ({reasons})" if reasons else ""

    def _advance(self, stream: io.TextIOWrapper) -> None:
        self._progress = share_read(cast("io.BufferedReader", stream.buffer))


def open_text(path: Path) -> io.TextIOWrapper:
    """UTF-8, or UTF-16 as spreadsheets save it, with every kind of line end read as a newline."""
    stream = open_bytes(path)
    return io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)[:4]), "replace")
