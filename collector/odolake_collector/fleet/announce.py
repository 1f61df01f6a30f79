"""Telling running collectors that the vault has changed."""

from collections.abc import Collection

from odolake_collector.home import Home
from odolake_collector.lake.ledger import Ledger
from odolake_collector.lake.retry import retrying
from odolake_collector.lake.signals import SIGNALS
from odolake_collector.lake.table import ConflictError
from odolake_collector.vault import Tenant


def announce(home: Home, tenant: Tenant, shards: Collection[int]) -> None:
    """Once this returns, no row made with older vault records can be committed on these shards."""
    table = home.table(tenant, SIGNALS)

    def attempt() -> None:
        ledger = Ledger(table.snapshot(), shards)
        for shard in shards:
            ledger.raise_epoch(shard)
        ledger.commit()
        stored = Ledger(table.snapshot(), shards)
        if any(stored.shards[shard].epoch < ledger.shards[shard].epoch for shard in shards):
            raise ConflictError(f"{table.store.url}: a commit was lost")

    retrying(attempt)
