"""Deleting the files that no snapshot names: dead ones, and uploads that were never committed.

Delta's own vacuum can delete an upload whose commit then succeeds. So the sweep lists first, then
commits a fence that refuses every writer who began before it, and only then looks what is named.
"""

import time

from odolake_collector.lake.ledger import REWRITE, ledger_key, shard_id
from odolake_collector.lake.retry import retrying
from odolake_collector.lake.rewrite import SWEEP
from odolake_collector.lake.signals import SIGNALS
from odolake_collector.lake.table import ConflictError, Snapshot, Table
from odolake_wire.topics import SHARDS

_NOT_OURS = ("_delta_log/", "_ledger/retired/")


def sweep(table: Table, grace_s: float = 0) -> int:
    """Returns how many it deleted. Files younger than `grace_s` stay, so that slow work which has
    uploaded them need not start again."""
    if not (snapshot := table.find_snapshot()):
        return 0
    before_s = time.time() - grace_s
    listed = {
        entry.key
        for entry in table.store.entries()
        if not entry.key.startswith(_NOT_OURS) and (not grace_s or entry.modified_s < before_s)
    }
    if not listed - _named(snapshot):
        return 0
    dead = listed - _named(retrying(lambda: _fenced(table, int(before_s * 1000))))
    table.store.delete(sorted(dead))
    return len(dead)


def _fenced(table: Table, before_ms: int) -> Snapshot:
    snapshot = table.snapshot()
    numbers = snapshot.transactions([*_shard_ids(table), REWRITE, SWEEP])
    numbers[SWEEP] = max(numbers[SWEEP] + 1, before_ms)
    snapshot.commit(transactions=numbers, data_change=False)
    after = table.snapshot()
    if after.transactions([SWEEP])[SWEEP] < numbers[SWEEP]:
        raise ConflictError(f"{table.store.url}: a commit was lost")
    table.log.sync(-1, after.version)  # or a power cut could bring back a log that names them
    return after


def _named(snapshot: Snapshot) -> set[str]:
    ledgers = snapshot.transactions(_shard_ids(snapshot.table)).values()
    return {file.path for file in snapshot.files()} | set(map(ledger_key, ledgers))


def _shard_ids(table: Table) -> list[str]:
    return list(map(shard_id, range(SHARDS))) if table.spec.name == SIGNALS.name else []
