"""All that the derived tables are a function of, read at one moment."""

import datetime as dt
import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import msgspec

from odolake_collector.aggregate.days import ONE_DAY, date_at, midnight_us
from odolake_collector.aggregate.draft import ROLES, SETTINGS, SIGNALS_READ
from odolake_collector.aggregate.settings.stored import Stored
from odolake_collector.aggregate.summary.config import Job
from odolake_collector.aggregate.work.changes import Change, changes_since
from odolake_collector.aggregate.work.task import DRIVING, EPISODES, SUMMARY, roles_digest
from odolake_collector.home import Home
from odolake_collector.lake.signals import SIGNALS
from odolake_collector.lake.table import DataFile, Snapshot
from odolake_collector.vault import Device, Tenant
from odolake_dbc.role import Role

_METHOD = 1  # raise it when the same signals would give other rows, and every lake is redone


@dataclass(frozen=True)
class Inputs:
    signals: Snapshot
    tenant: Tenant
    devices: list[Device]
    stored: Stored
    now_us: int

    @classmethod
    def read(cls, home: Home, tenant: Tenant) -> Self:
        # `signals` first: the vault then knows each of its vehicles, and each day it has lost.
        signals = home.table(tenant, SIGNALS).snapshot()
        vault, name = home.vault, tenant.name
        stored, now_us = Stored.load(home, name), time.time_ns() // 1000
        return cls(signals, vault.tenant(name), vault.devices(name), stored, now_us)

    @cached_property
    def files(self) -> list[DataFile]:
        return self.signals.files()

    @cached_property
    def roles(self) -> dict[str, tuple[Role, ...]]:
        return {v.pseudonym: device.roles for device in self.devices for v in device.vehicles}

    @cached_property
    def digests(self) -> dict[str, str]:
        return {vehicle: roles_digest(roles) for vehicle, roles in sorted(self.roles.items())}

    @cached_property
    def jobs(self) -> tuple[Job, ...]:
        pseudonyms = {d.name: [vehicle.pseudonym for vehicle in d.vehicles] for d in self.devices}
        return tuple(self.stored.summary.jobs(pseudonyms)) if self.stored.summary else ()

    @cached_property
    def period(self) -> tuple[dt.date, dt.date] | None:
        """The first and last day of `tripsummary`."""
        today = date_at(self.now_us, self.tenant.timezone)
        return self.stored.summary.config.date.dates(today) if self.stored.summary else None

    @cached_property
    def first_thawed(self) -> dt.date:
        return first_thawed(self.tenant)

    def changes(self, commits_read: int) -> list[Change] | None:
        if commits_read not in self._changes:
            self._changes[commits_read] = changes_since(self.signals, commits_read)
        return self._changes[commits_read]

    def marks(self, stage: str | None = None) -> dict[str, int]:
        """What a stage's tables are committed with; without a stage, a whole run's."""
        tenant, stored = self.tenant, self.stored
        own: dict[str, Any] = {
            DRIVING: tenant.location,
            SUMMARY: (self.jobs, self.period),
            EPISODES: (tenant.location, stored.rules.rule, stored.places),
        }
        shared = _METHOD, self.signals.delta.metadata().id, stored.epoch, tenant.timezone
        return {
            SIGNALS_READ: self.signals.version + 1,
            SETTINGS: self._number((shared, own[stage] if stage else own)),
            ROLES: self._number(self.digests),
        }

    @cached_property
    def _changes(self) -> dict[int, list[Change] | None]:
        return {}

    def _number(self, content: Any) -> int:
        return int(self.tenant.hash(msgspec.json.encode(content))[:15], 16)


def first_thawed(tenant: Tenant) -> dt.date:
    """The first day of which retention has deleted nothing."""
    if not tenant.frozen_before:
        return dt.date.min
    return date_at(midnight_us(tenant.frozen_before, "UTC") - 1, tenant.timezone) + ONE_DAY
