"""A paho client that reads and writes its messages of QoS 0 in bulk.

For each message paho makes several system calls, a lock and a topic match, which together cost
more than storing a small batch does. Every other packet, and the connection, are still paho's.
"""

import contextlib
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from paho.mqtt.client import Client, MQTTMessageInfo
from paho.mqtt.enums import MQTTErrorCode

from odolake_collector.ingest.packets import PUBLISH, Packets, publish_packet

Receive = Callable[[str, bytes], None]

_READ_BYTES = 1 << 18
_GATHER_S = 0.01


class BulkClient(Client):
    """For use with `loop_start`. Set `receive` for `on_message`, and call `post` for `publish`."""

    receive: Receive

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.on_message = lambda _c, _d, other: self.receive(other.topic, bytes(other.payload))
        self._packets, self._flooded = Packets(), False
        self._posted: deque[bytes] = deque()
        self._gathering = False

    def post(self, topic: str, payload: bytes) -> None:
        """The first wakes the network thread, and those that follow it closely go together."""
        if self.is_connected():
            self._posted.append(publish_packet(topic, payload))
            if not self._gathering:
                self._gathering = True
                self._queue_posted()

    def reconnect(self) -> MQTTErrorCode:
        self._packets, self._gathering = Packets(), False
        self._posted.clear()
        return super().reconnect()

    def disconnect(self, *arguments: Any, **options: Any) -> MQTTErrorCode:
        self._queue_posted()
        return super().disconnect(*arguments, **options)

    def loop_write(self) -> MQTTErrorCode:
        if self._gathering:
            time.sleep(_GATHER_S)
            self._gathering = False
        self._queue_posted()
        return super().loop_write()

    def loop_read(self, *arguments: Any, **options: Any) -> MQTTErrorCode:
        """One read's worth and no more, or under a flood no answer would ever be written."""
        time.sleep(0 if self._flooded else _GATHER_S)
        result = super().loop_read(*arguments, **options)
        while result == MQTTErrorCode.MQTT_ERR_SUCCESS and self._packets.others:
            result = super().loop_read(*arguments, **options)
        return result

    def _sock_recv(self, bufsize: int) -> bytes:
        others = self._packets.others
        if not others:
            if not (read := super()._sock_recv(_READ_BYTES)):
                return read
            self._flooded = len(read) >= 16_384  # all that TLS gives at a time
            for topic, payload in self._packets.feed(read):
                self.receive(topic, payload)
            if not others:
                raise BlockingIOError
        part = bytes(others[:bufsize])
        del others[:bufsize]
        return part

    def _queue_posted(self) -> None:
        packets = bytearray()
        with contextlib.suppress(IndexError):
            while True:
                packets += self._posted.popleft()
        if packets:
            self._packet_queue(PUBLISH, packets, 0, 0, MQTTMessageInfo(0))
