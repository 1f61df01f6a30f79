"""The collector's MQTT connection. It uses QoS 0: vehicles resend, and no broker is a store."""

import logging
import secrets
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from odolake_wire.broker import KEEPALIVE_S, Broker
from odolake_wire.topics import SHARDS, shard_filter

log = logging.getLogger(__name__)

_FILTERS_A_REQUEST = 8  # AWS IoT Core's limit


class Link:
    def __init__(self, broker: Broker, folder: Path, shards: Collection[int]) -> None:
        self._broker = broker
        whole = len(shards) == SHARDS
        self._filters = [shard_filter(None)] if whole else list(map(shard_filter, shards))
        self._client = broker.client(f"odolake-collector-{secrets.token_hex(4)}", folder)
        self._client.reconnect_delay_set(1, 5)
        self._client.on_connect = self._on_connect
        self._client.on_subscribe = self._on_subscribe
        self._client.on_connect_fail = lambda *_: self._tell(f"cannot reach {broker.url}")
        self._client.on_disconnect = lambda *_: self._tell(f"lost {broker.url}")
        self._told = ""

    def start(self, receive: Callable[[str, bytes], None]) -> None:
        def on_message(_client: Any, _data: Any, message: Any) -> None:
            try:
                receive(message.topic, message.payload)
            except Exception:  # paho's thread would end in silence
                log.exception("a message could not be handled")

        self._client.on_message = on_message
        self._client.connect_async(self._broker.host, self._broker.port, KEEPALIVE_S)
        self._client.loop_start()

    def publish(self, topic: str, sealed: bytes) -> None:
        self._client.publish(topic, sealed)

    def stop(self) -> None:
        self._client.on_disconnect = None
        self._client.disconnect()
        self._client.loop_stop()

    def _on_connect(self, client: Any, _data: Any, _flags: Any, reason: Any, _props: Any) -> None:
        if reason.is_failure:
            self._tell(f"{self._broker.url} refuses us ({reason}); check [broker] in odolake.toml")
            return
        for start in range(0, len(self._filters), _FILTERS_A_REQUEST):
            client.subscribe([(f, 0) for f in self._filters[start : start + _FILTERS_A_REQUEST]])

    def _on_subscribe(self, _client: Any, _data: Any, _id: int, reasons: Any, _props: Any) -> None:
        if any(reason.is_failure for reason in reasons):
            self._tell(f"{self._broker.url} does not let us read odolake/up/#; check its ACL")
        else:
            self._tell(f"collecting from {self._broker.url}", logging.INFO)

    def _tell(self, news: str, level: int = logging.WARNING) -> None:
        if news != self._told:
            log.log(level, "%s", news)
        self._told = news
