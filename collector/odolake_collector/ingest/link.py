"""The collector's MQTT connections. They use QoS 0: vehicles resend, and no broker is a store."""

import itertools
import logging
import secrets
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from odolake_collector.ingest.bulk_client import BulkClient, Receive
from odolake_wire.broker import KEEPALIVE_S, Broker
from odolake_wire.topics import SHARDS, shard_filter

log = logging.getLogger(__name__)

_FILTERS_A_REQUEST = 8  # AWS IoT Core's limit


class Link:
    """The connections divide the shards, and take turns to carry the answers."""

    def __init__(
        self, broker: Broker, folder: Path, shards: Sequence[int], connections: int = 1
    ) -> None:
        count = min(connections, len(shards))
        self._all = [_Connection(broker, folder, shards[n::count]) for n in range(count)]
        self._turns = itertools.count()

    @property
    def down(self) -> int:
        """How many connections are not subscribed now."""
        return sum(not each.subscribed for each in self._all)

    def start(self, receive: Receive) -> None:
        for each in self._all:
            each.start(receive)

    def publish(self, topic: str, sealed: bytes) -> None:
        usable = [each for each in self._all if each.subscribed] or self._all
        usable[next(self._turns) % len(usable)].client.post(topic, sealed)

    def stop(self) -> None:
        for each in self._all:
            each.client.on_disconnect = None
            each.client.disconnect()
        for each in self._all:
            each.client.loop_stop()


class _Connection:
    def __init__(self, broker: Broker, folder: Path, shards: Sequence[int]) -> None:
        self._broker = broker
        whole = len(shards) == SHARDS
        self._filters = [shard_filter(None)] if whole else list(map(shard_filter, shards))
        self._granted = 0
        self._told = ""
        name = f"odolake-collector-{secrets.token_hex(4)}"
        self.client = client = cast(BulkClient, broker.client(name, folder, BulkClient))
        client.reconnect_delay_set(1, 5)
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        # paho calls this while it handles the error, and passes nothing of it.
        client.on_connect_fail = lambda *_: self._lost(
            f"cannot reach {broker.url}: {sys.exception()}"
        )
        client.on_disconnect = lambda *_: self._lost(f"lost {broker.url}")

    @property
    def subscribed(self) -> bool:
        return self._granted == len(self._filters)

    def start(self, receive: Receive) -> None:
        def guarded(topic: str, payload: bytes) -> None:
            try:
                receive(topic, payload)
            except Exception:  # paho's thread would end in silence
                log.exception("a message could not be handled")

        self.client.receive = guarded
        self.client.connect_async(self._broker.host, self._broker.port, KEEPALIVE_S)
        self.client.loop_start()

    def _on_connect(self, client: Any, _data: Any, _flags: Any, reason: Any, _props: Any) -> None:
        self._granted = 0
        if reason.is_failure:
            self._tell(f"{self._broker.url} refuses us ({reason}); check [broker] in odolake.toml")
            return
        for start in range(0, len(self._filters), _FILTERS_A_REQUEST):
            client.subscribe([(f, 0) for f in self._filters[start : start + _FILTERS_A_REQUEST]])

    def _on_subscribe(self, _client: Any, _data: Any, _id: int, reasons: Any, _props: Any) -> None:
        self._granted += sum(not reason.is_failure for reason in reasons)
        if any(reason.is_failure for reason in reasons):
            self._tell(f"{self._broker.url} does not let us read odolake/up/#; check its ACL")
        elif self.subscribed:
            self._tell(f"collecting from {self._broker.url}", logging.INFO)

    def _lost(self, news: str) -> None:
        self._granted = 0
        self._tell(news)

    def _tell(self, news: str, level: int = logging.WARNING) -> None:
        if news != self._told:
            log.log(level, "%s", news)
        self._told = news
