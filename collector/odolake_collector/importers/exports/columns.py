"""What a column's name tells: the time, the vehicle, or a signal and what to call it."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

from odolake_collector.importers.exports.units import split_unit
from odolake_dbc.units import Unit, tidy
from odolake_wire.errors import OdolakeError

MAX_SIGNALS = 20_000

# Best first.
_TIME_NAMES = [
    "(utc|iso|unix|epoch|posix)*(date)?(time|timestamp)(utc|iso|iso8601|unix|epoch|local)?",
    "unix|epoch|utc|ts|t|stamp",
    "(device|gps|gnss|fix|log|sample|local|record|event)(date)?(time|timestamp)(utc)?|recordedat",
    "date|seconds|secs?|millis|elapsed(time)?|reltime|relativetime|uptime|timeoffset",
]
# A column of the first kind names the vehicle itself, one of the second only its logger.
_VEHICLE = "vin|(veh|vehicle|car|truck|asset)(id|no|number|name|vin)?|(licen[sc]e|number)?plate"
_LOGGER = "(device|logger|tracker)(id|no|number|name|serial)?|imei|unitid"


@lru_cache(4096)
def key(header: str) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", tidy(header).casefold())


def find(headers: Iterable[str], *wanted: str) -> str | None:
    """The header with one of these names: exactly, however it is spelled, or without its unit."""
    headers = list(headers)
    for spell in (str, key, lambda header: key(split_unit(header)[0])):
        for name in wanted:
            if found := next((h for h in headers if spell(h) == spell(name) != ""), None):
                return found
    return None


def time_columns(headers: Sequence[str]) -> list[str]:
    """The headers that sound like a time, likeliest first."""
    names = {h: key(split_unit(re.sub(r"\s*[(\[].*", "", tidy(h)))[0]) for h in headers}
    return [h for pattern in _TIME_NAMES for h in headers if re.fullmatch(pattern, names[h])]


def names_vehicle(header: str) -> bool:
    return bool(re.fullmatch(_VEHICLE, key(header.rpartition(".")[2])))


def vehicle_columns(headers: Collection[str]) -> list[str]:
    """Of a nested JSON key, both `vehicle.id` and `meta.vin` count."""
    return [
        header
        for pattern in (_VEHICLE, _LOGGER)
        for header in headers
        if any(re.fullmatch(pattern, key(name)) for name in (header, header.rpartition(".")[2]))
    ]


def long_layout(headers: Collection[str]) -> tuple[str, str] | None:
    """The columns of names and of values, in a table that has one row for each value."""
    name = find(headers, "signal", "signal name", "pid", "parameter", "metric", "sensor", "name")
    value = find(headers, "value", "signal value", "physical value")
    return (name, value) if name and value else None


def listed(headers: Sequence[str]) -> str:
    shown = ", ".join(header[:40] for header in headers[:12])
    return shown + (", …" if len(headers) > 12 else "")


class SignalNames:
    """Gives each distinct signal of a file its own name, and the same one every time."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, str, int], str] = {}
        self._taken: set[str] = set()

    def of_columns(self, columns: Sequence[tuple[str, Unit]]) -> list[str]:
        """Columns side by side are different signals, even under one name and one unit."""
        units = Counter(name for name, _ in {(name, unit.stored) for name, unit in columns})
        seen: Counter[tuple[str, str]] = Counter()
        names = []
        for name, unit in columns:
            seen[name, unit.stored] += 1
            names.append(self.of(name, unit, seen[name, unit.stored], shared=units[name] > 1))
        return names

    def of(self, name: str, unit: Unit, nth: int = 1, shared: bool = False) -> str:
        identity = (name, unit.stored, nth)
        if identity not in self._names:
            if len(self._names) == MAX_SIGNALS:
                raise OdolakeError(f"it has more than {MAX_SIGNALS:,} signals; split the file")
            if unit.stored and (shared or (nth == 1 and name in self._taken)):
                name = f"{name} ({unit.stored})"
            free, number = name, 1
            while free in self._taken:
                number += 1
                free = f"{name} #{number}"
            self._names[identity] = free
            self._taken.add(free)
        return self._names[identity]
