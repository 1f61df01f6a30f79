"""Which vehicles and days changed, from the Delta log of `signals`."""

import datetime as dt
import json
from collections.abc import Collection, Iterable
from typing import Any
from urllib.parse import unquote

from odolake_collector.aggregate.days import SECOND_US, dates_between
from odolake_collector.aggregate.reading.reader import Reader, span_us
from odolake_collector.lake.table import DataFile, Snapshot

Change = tuple[int, int, frozenset[str] | None]  # first and last time; None is every vehicle
Dirty = dict[dt.date, set[str] | None]


def changes_since(signals: Snapshot, commits_read: int) -> list[Change] | None:
    """None if the log no longer tells."""
    if commits_read > signals.version + 1:
        return None
    changes: list[Change] = []
    for version in range(commits_read, signals.version + 1):
        if (actions := signals.table.log.actions(version)) is None:
            return None
        for action in actions:
            if (added := action.get("add")) and added["dataChange"]:
                file = _file(added)
                changes.append((*span_us(file), _vehicles(signals, file)))
            elif (removed := action.get("remove")) and removed["dataChange"]:
                if not removed.get("partitionValues"):
                    return None
                changes.append((*span_us(_file(removed)), None))
    return changes


def dirty_days(changes: Iterable[Change], zone: str, reach_us: int) -> Dirty:
    dirty: Dirty = {}
    for first_us, last_us, vehicles in changes:
        for date in dates_between(first_us - reach_us, last_us + reach_us, zone):
            mark(dirty, date, vehicles)
    return dirty


def mark(dirty: Dirty, date: dt.date, vehicles: Collection[str] | None) -> None:
    if vehicles is None:
        dirty[date] = None
    elif (known := dirty.setdefault(date, set())) is not None:
        known.update(vehicles)


def _file(action: dict[str, Any]) -> DataFile:
    statistics = json.loads(action.get("stats") or "{}")
    first, last = (statistics.get(bound, {}).get("time") for bound in ("minValues", "maxValues"))
    date = dt.date.fromisoformat(action["partitionValues"]["date"])
    return DataFile(unquote(action["path"]), 0, 0, date, _time_us(first), _time_us(last))


def _time_us(text: str | None) -> int | None:
    return round(dt.datetime.fromisoformat(text).timestamp() * SECOND_US) if text else None


def _vehicles(signals: Snapshot, file: DataFile) -> frozenset[str] | None:
    try:
        return frozenset(
            key[0] for key in Reader.of(signals.table.store, [file]).distinct("vehicle")
        )
    except FileNotFoundError:  # compacted and swept since
        return None
