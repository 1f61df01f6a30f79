"""What users have told the aggregator, kept in the vault so that `collect` keeps to it."""

import secrets
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import msgspec

from odolake_collector.aggregate.episodes.events import Rules
from odolake_collector.aggregate.summary.config import SummaryConfig
from odolake_collector.home import Home
from odolake_collector.storage import Store
from odolake_wire.errors import OdolakeError

SUMMARY, RULES, PLACES = "aggregations.json", "rules.json", "places.json"
_EPOCH = "epoch"
T = TypeVar("T")


@dataclass(frozen=True)
class Stored:
    summary: SummaryConfig | None
    rules: Rules
    places: bytes  # JSON, which only a task that needs it decodes
    epoch: bytes

    @classmethod
    def load(cls, home: Home, tenant: str) -> Self:
        store = documents(home, tenant)
        return cls(
            decoded(store, SUMMARY, SummaryConfig),
            decoded(store, RULES, Rules) or Rules(),
            store.get(PLACES) or b"",
            store.get(_EPOCH) or b"",
        )


def documents(home: Home, tenant: str) -> Store:
    return home.vault.documents(tenant).child("aggregate")


def save(home: Home, tenant: str, name: str, content: Any) -> None:
    """Nothing, or nothing but an empty list, forgets the document."""
    if content:
        documents(home, tenant).put(name, msgspec.json.encode(content))
    else:
        documents(home, tenant).delete([name])


def outdate_everything(home: Home, tenant: str) -> None:
    """Asks every process for a rebuild. One that only this process made would lose each race
    against the short runs of `collect`."""
    save(home, tenant, _EPOCH, secrets.token_hex(8))


def decoded(store: Store, name: str, expected: type[T]) -> T | None:
    content = store.get(name)
    try:
        return None if content is None else msgspec.json.decode(content, type=expected)
    except msgspec.DecodeError as error:
        raise OdolakeError(f"{store.url}/{name} is damaged; delete it or store it again") from error
