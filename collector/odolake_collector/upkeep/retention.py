"""Deleting what is older than the tenant keeps."""

import datetime as dt
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import pyarrow as pa

from odolake_collector.aggregate import tables
from odolake_collector.aggregate.days import midnight_us
from odolake_collector.aggregate.draft import Draft, among
from odolake_collector.aggregate.episodes.events import EVENT
from odolake_collector.aggregate.episodes.faults import FAULT
from odolake_collector.aggregate.episodes.visits import VISIT
from odolake_collector.aggregate.run import aggregate
from odolake_collector.fleet.announce import announce
from odolake_collector.home import Home
from odolake_collector.lake.ledger import REWRITE, new_number
from odolake_collector.lake.retry import retrying
from odolake_collector.lake.signals import SIGNALS
from odolake_collector.lake.table import Table
from odolake_collector.rights.tombstones import mirror_policy
from odolake_collector.vault import Tenant
from odolake_wire.errors import OdolakeError
from odolake_wire.topics import SHARDS

# The episodes of these are made from `spells`, which must forget them too.
_EPISODES = {tables.FAULTS.name: FAULT, tables.EVENTS.name: EVENT, tables.VISITS.name: VISIT}
_SPECS = {spec.name: spec for spec in (SIGNALS, *tables.DERIVED) if spec is not tables.SPELLS}
TABLE_NAMES = tuple(_SPECS)


def parse_keep(texts: Sequence[str], keep_days: Mapping[str, int]) -> dict[str, int]:
    """Each text is `[TABLE=]DAYS`, and changes `keep_days`; 0 is for ever."""
    changed = dict(keep_days)
    for text in texts:
        table, _, days = text.rpartition("=")
        if not days.isdecimal() or int(days) > 36_500 or table not in ("", *TABLE_NAMES):
            raise OdolakeError(
                f"--keep {text}: write DAYS or TABLE=DAYS, with one of {', '.join(TABLE_NAMES)}"
            )
        changed |= dict.fromkeys([table] if table else TABLE_NAMES, int(days))
    return {table: days for table, days in changed.items() if days}


def apply_retention(home: Home, tenant: Tenant, today: dt.date) -> None:
    keep_days = dict(tenant.keep_days)
    if tables.TRACK.name in keep_days:  # passages tell where a vehicle was, just as well
        keep_days.setdefault(tables.PASSAGES.name, keep_days[tables.TRACK.name])
    for name in sorted(keep_days, key=TABLE_NAMES.index):
        table, oldest = home.table(tenant, _SPECS[name]), today - dt.timedelta(keep_days[name])
        if name == SIGNALS.name:
            _freeze(home, tenant, oldest)
        if name in _EPISODES:
            _drop_episodes(home, tenant, table, oldest)
        else:
            _drop_days(table, oldest)


def _freeze(home: Home, tenant: Tenant, oldest: dt.date) -> None:
    """From here on, the derived rows of earlier days stay as they are, and late data is dropped."""
    if tenant.frozen_before is None or tenant.frozen_before < oldest:
        aggregate(home, tenant.name)
        frozen = {"frozen_before": oldest}
        tenant = home.vault.update_tenant(
            tenant.name, lambda t: msgspec.structs.replace(t, **frozen)
        )
        mirror_policy(home, tenant)
        announce(home, tenant, range(SHARDS))


def _drop_days(table: Table, oldest: dt.date) -> None:
    def attempt() -> None:
        snapshot = table.snapshot()
        if old := [file for file in snapshot.files() if file.date and file.date < oldest]:
            # For `signals` this is no change that the aggregator should follow.
            change = table.spec.name != SIGNALS.name
            snapshot.commit([], old, {REWRITE: new_number()}, data_change=change)

    retrying(attempt)


def _drop_episodes(home: Home, tenant: Tenant, table: Table, oldest: dt.date) -> None:
    oldest_us, kind = midnight_us(oldest, tenant.timezone), _EPISODES[table.spec.name]

    def over(rows: Any) -> Any:
        return rows["last_seen"].cast(pa.int64()).to_numpy() < oldest_us

    def from_spells() -> None:
        draft = Draft(home.table(tenant, tables.SPELLS).snapshot())
        for date in (date for date in draft.dates if date < oldest):
            draft.drop(date, lambda rows: among(rows["kind"], [kind]))
        draft.commit_if_changed()

    def from_table() -> None:
        draft = Draft(table.snapshot())
        draft.drop(None, over)
        draft.commit_if_changed()

    retrying(from_spells)
    retrying(from_table)
