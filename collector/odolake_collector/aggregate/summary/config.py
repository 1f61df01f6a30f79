"""CSS Electronics' aggregations.json, and what it asks for each vehicle."""

import datetime as dt
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated

import msgspec

from odolake_collector.aggregate.days import MINUTE_US, ONE_DAY
from odolake_wire.settings import Settings

FUNCTIONS = (
    *("min", "max", "avg", "median", "sum", "first", "last"),
    *("delta_sum", "delta_sum_pos", "delta_sum_neg"),
)
_MOST_MINUTES = 24 * 60


class Period(Settings, frozen=True):
    mode: str
    start_date: str = ""  # text, because files in `previous_day` mode often leave these empty
    end_date: str = ""

    def __post_init__(self) -> None:
        if self.mode not in ("specific_period", "previous_day"):
            raise ValueError(f"unknown mode {self.mode!r}; use specific_period or previous_day")
        if self.mode == "specific_period":
            first, last = self.dates(dt.date.max)
            if first > last:
                raise ValueError("start_date is after end_date; swap them")

    def dates(self, today: dt.date) -> tuple[dt.date, dt.date]:
        if self.mode == "previous_day":
            return today - ONE_DAY, today - ONE_DAY
        try:
            return dt.date.fromisoformat(self.start_date), dt.date.fromisoformat(self.end_date)
        except ValueError:
            raise ValueError("give start_date and end_date as YYYY-MM-DD") from None


class TripLimits(Settings, frozen=True):
    trip_gap_min: Annotated[float, msgspec.Meta(gt=0, le=_MOST_MINUTES)] = 10
    trip_min_length_min: Annotated[float, msgspec.Meta(ge=0, le=_MOST_MINUTES)] = 1


class General(Settings, frozen=True):
    date: Period
    trip: TripLimits = TripLimits()


class DeviceCluster(Settings, frozen=True):
    devices: tuple[str, ...]
    cluster: str


class Aggregation(Settings, frozen=True):
    message: str
    signal: tuple[str, ...]
    aggregation: tuple[str, ...]

    def __post_init__(self) -> None:
        if unknown := [name for name in self.aggregation if name not in FUNCTIONS]:
            raise ValueError(f"unknown aggregation {unknown[0]!r}; use {', '.join(FUNCTIONS)}")


class TripIdentifier(Settings, frozen=True):
    message: str


class Details(Settings, frozen=True):
    trip_identifier: TripIdentifier
    aggregations: tuple[Aggregation, ...]


class ClusterDetails(Settings, frozen=True):
    clusters: tuple[str, ...]
    details: Details


class SummaryConfig(Settings, frozen=True):
    config: General
    cluster_details: tuple[ClusterDetails, ...]
    device_clusters: tuple[DeviceCluster, ...] = ()

    def __post_init__(self) -> None:
        known = [each.cluster for each in self.device_clusters]
        for index, each in enumerate(self.cluster_details):
            if known and each.clusters and not set(each.clusters) & set(known):
                raise ValueError(
                    f"`cluster_details[{index}].clusters`: no cluster {each.clusters[0]!r} in"
                    f" device_clusters; use one of: {', '.join(known)}"
                )

    def jobs(self, pseudonyms: Mapping[str, Sequence[str]]) -> Iterator["Job"]:
        """`pseudonyms` holds each device's. An empty list of devices or clusters means all."""
        limits = self.config.trip
        gap_us = round(limits.trip_gap_min * MINUTE_US)
        shortest_us = round(limits.trip_min_length_min * MINUTE_US)
        for each in self.cluster_details:
            everyone = [DeviceCluster(devices=(), cluster=name) for name in each.clusters or [""]]
            for group in self.device_clusters or everyone:
                if group.cluster in each.clusters or not each.clusters:
                    named = {v for device in group.devices for v in pseudonyms.get(device, ())}
                    vehicles = tuple(sorted(named)) if group.devices else None
                    yield Job(group.cluster, vehicles, each.details, gap_us, shortest_us)


@dataclass(frozen=True)
class Job:
    cluster: str
    vehicles: tuple[str, ...] | None  # None is all
    details: Details
    gap_us: int
    shortest_us: int

    @property
    def messages(self) -> set[str]:
        named = {each.message for each in self.details.aggregations}
        return named | {self.details.trip_identifier.message}


@lru_cache(maxsize=4096)
def spellings(name: str) -> Mapping[str, tuple[str, ...] | None]:
    """The stored messages that a configured name stands for, with their buses (None: any)."""
    if numbered := re.fullmatch(r"CAN(\d+)_(.+)", name):
        return {name: None, numbered[2]: (numbered[1], f"can{numbered[1]}")}
    return {name: None}


def matches(name: str, source: str, message: str) -> bool:
    buses = spellings(name).get(message, ())
    return buses is None or source.partition("/")[0] in buses
