"""One MQTT connection. It is never reused, so paho has no queue to send on reconnecting."""

import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from odolake_agent.uplink import meter
from odolake_wire.agent_config import AgentConfig
from odolake_wire.broker import KEEPALIVE_S
from odolake_wire.seal import Kind, seal
from odolake_wire.topics import down_topic, up_topic

STALL_S = 90  # the largest batch takes this long at 11 kbit/s


class Connection:
    """paho runs in the caller's thread, and its callbacks only take note: none can end a thread."""

    def __init__(self, config: AgentConfig, folder: Path) -> None:
        self._config = config
        self._client = client = config.broker.client(str(config.address), folder)
        self._inbox: list[bytes] = []
        self._confirmed: list[int] = []
        self._unconfirmed: dict[int, Callable[[], None] | None] = {}
        self._refusal: str | None = None
        self._progress_s = time.monotonic()
        self._counted = (0, 0)
        self.ready = False  # subscribed, so that no answer can be missed
        client.max_inflight_messages = 0  # the window is ours
        client.connect_timeout = 15
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_message = lambda _client, _data, got: self._inbox.append(bytes(got.payload))
        client.on_publish = lambda _client, _data, mid, *_: self._confirmed.append(mid)

    def open(self) -> None:
        self._client.connect(self._config.broker.host, self._config.broker.port, KEEPALIVE_S)
        link: Any = self._client.socket()
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def close(self) -> None:
        with suppress(OSError, ValueError):
            self._client.disconnect()
        if link := self._client.socket():
            link.close()

    def take_traffic(self) -> tuple[int, int]:
        """Bytes sent and received since the last call."""
        link: Any = self._client.socket()
        before, self._counted = self._counted, meter.traffic(link) if link else self._counted
        return self._counted[0] - before[0], self._counted[1] - before[1]

    def unmetered(self) -> bool:
        link: Any = self._client.socket()
        return bool(link) and meter.unmetered(link, self._config.budget.unmetered)

    def send(self, kind: Kind, plain: bytes, on_left: Callable[[], None] | None = None) -> None:
        config = self._config
        sealed = seal(config.address, config.key_id, config.key, kind, plain)
        if not self._unconfirmed:
            self._progress_s = time.monotonic()
        sent = self._client.publish(up_topic(config.address, config.shard), sealed, qos=1)
        self._unconfirmed[sent.mid] = on_left

    def receive(self, timeout_s: float) -> list[bytes]:
        """Moves bytes both ways. Raises OSError once the connection is of no more use."""
        failed = self._client.loop(timeout_s)
        while self._confirmed:
            self._progress_s = time.monotonic()
            if on_left := self._unconfirmed.pop(self._confirmed.pop(), None):
                on_left()
        if self._inbox:
            received, self._inbox = self._inbox, []
            return received
        if self._refusal or failed:
            raise ConnectionError(self._refusal or "the connection was closed")
        if (self._unconfirmed or not self.ready) and time.monotonic() > self._progress_s + STALL_S:
            raise TimeoutError("the broker has stopped answering")
        return []

    def _on_connect(self, _client: Any, _data: Any, _flags: Any, code: Any, _more: Any) -> None:
        if code.is_failure:
            self._refusal = f"the broker refused the connection ({code}); check [broker]"
        else:
            self._client.subscribe(down_topic(self._config.address))

    def _on_subscribe(self, _client: Any, _data: Any, _mid: int, codes: Any, _more: Any) -> None:
        if codes[0].is_failure:
            self._refusal = f"the broker's ACL denies {down_topic(self._config.address)}"
        else:
            self.ready = True
