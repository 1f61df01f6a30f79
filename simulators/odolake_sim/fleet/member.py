"""One vehicle of the fleet. It paces and repeats its batches with the agent's own window."""

import itertools
import os
from collections.abc import Iterator, Sequence

from odolake_agent.spool.entry import Key
from odolake_agent.uplink.window import MAX_BATCHES, Window
from odolake_collector.vault import Device
from odolake_wire.batch import BATCH_SPAN_US
from odolake_wire.errors import OdolakeError
from odolake_wire.messages import STREAM_BYTES, Acknowledgement, Delivery, Report, Verdict, decode
from odolake_wire.seal import Kind, seal, unseal
from odolake_wire.topics import Address, up_topic

_REPORT = Report(0, 0, agent="simulated")


class Member:
    def __init__(
        self, tenant: str, device: Device, batches: Sequence[bytes], first: int, start_us: int
    ) -> None:
        """Its drive begins with batch number `first`, at `start_us`."""
        self.address = Address(tenant, device.name)
        self.topic = up_topic(self.address, device.shard)
        self.made = 0
        self.spool: dict[Key, int] = {}  # with each batch's size
        self._keys, self._key_id = device.keys, max(device.keys)
        self._batches, self._first, self._start_us = batches, first, start_us
        self._stream = os.urandom(STREAM_BYTES)
        self._window = Window()

    def close_batch(self) -> None:
        self.spool[Key(self._stream, self.made)] = len(self._packed(self.made))
        self.made += 1

    def reconnect(self) -> None:
        self._window = Window()

    def send(self, now_s: float) -> Iterator[bytes]:
        ready = list(itertools.islice(self.spool.items(), MAX_BATCHES + 1))
        for key, attempt in self._window.choose(ready, now_s):
            self._window.left(key, now_s)
            offset_us = self._start_us + key.sequence * BATCH_SPAN_US
            packed = self._packed(key.sequence)
            backlog = len(self.spool)
            plain = Delivery(*key, packed, offset_us, False, attempt, backlog, _REPORT).encode()
            yield seal(self.address, self._key_id, self._keys[self._key_id], Kind.BATCH, plain)

    def receive(self, sealed: bytes, now_s: float) -> None:
        kind, _, plain = unseal(self.address, self._keys, sealed)
        if kind != Kind.ACKNOWLEDGEMENT:
            return
        for receipt in decode(plain, Acknowledgement).receipts:
            if self._window.receive(receipt, now_s) and receipt.verdict != Verdict.LATER:
                if receipt.verdict == Verdict.REFUSED:
                    raise OdolakeError(f"the collector refused a batch: {receipt.reason}")
                self.spool.pop(Key(receipt.stream, receipt.sequence), None)

    def _packed(self, sequence: int) -> bytes:
        return self._batches[(self._first + sequence) % len(self._batches)]
