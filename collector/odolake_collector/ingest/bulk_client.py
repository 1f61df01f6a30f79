"""A paho client that reads its socket in bulk."""

import time
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.enums import MQTTErrorCode

_READ_BYTES = 1 << 18
_GATHER_S = 0.01


class BulkClient(Client):
    """paho makes four or more system calls for each message. Each hands the GIL to the committing
    thread and then waits for it, which at thousands of messages a second costs more than they do.
    """

    _held, _used = b"", 0

    def reconnect(self) -> MQTTErrorCode:
        self._held, self._used = b"", 0
        return super().reconnect()

    def loop_read(self, *arguments: Any, **options: Any) -> MQTTErrorCode:
        time.sleep(_GATHER_S if len(self._held) < _READ_BYTES // 8 else 0)
        result = super().loop_read(*arguments, **options)
        while result == MQTTErrorCode.MQTT_ERR_SUCCESS and self._used < len(self._held):
            result = super().loop_read(*arguments, **options)
        return result

    def _sock_recv(self, bufsize: int) -> bytes:
        if self._used == len(self._held):
            self._held, self._used = super()._sock_recv(_READ_BYTES), 0
        part = self._held[self._used : self._used + bufsize]
        self._used += len(part)
        return part
