"""Opens each message's seal. What cannot be opened is counted, and holds up nobody else."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

from odolake_collector.ingest.directory import Directory
from odolake_collector.ingest.status import Counts
from odolake_collector.lake.ledger import StreamKey
from odolake_collector.profiles.offers import Offers
from odolake_collector.vault import Vault
from odolake_wire.errors import OdolakeError, Reason, RefusedError
from odolake_wire.messages import Delivery, Message, TimeReply, TimeRequest, decode
from odolake_wire.seal import MAX_SEALED_BYTES, Kind, seal, unseal
from odolake_wire.topics import Address, down_topic, parse_up_topic

log = logging.getLogger(__name__)

_MOST_LOOK_UPS = 200  # messages of strangers that may wait for the vault
_LOOK_AGAIN_S = 2.0
_MAY_BE_NEW = (Reason.UNKNOWN_DEVICE, Reason.UNKNOWN_KEY)


class Sender(NamedTuple):
    """A device, and the key that it used: the one that an answer must be sealed with."""

    address: Address
    key_id: int
    secret: bytes


@dataclass(frozen=True)
class Arrival:
    sender: Sender
    key: StreamKey
    delivery: Delivery

    @property
    def address(self) -> Address:
        return self.sender.address


class Gate:
    def __init__(
        self,
        vault: Vault,
        counts: Counts,
        admit: Callable[[Arrival], None],
        publish: Callable[[str, bytes], None],
    ) -> None:
        self.directories: dict[str, Directory] = {}
        self.unreadable: set[str] = set()  # tenants, as of the last refresh
        self._vault, self._counts, self._admit, self._publish = vault, counts, admit, publish
        self._offers = Offers()
        self._strangers = ThreadPoolExecutor(1, "look-up")
        self._room = threading.Semaphore(_MOST_LOOK_UPS)
        self._looked_up_s: dict[Address, float] = {}

    def refresh(self) -> None:
        """Takes in new tenants, revocations and changed DBCs. A tenant whose records cannot be
        read keeps those that it had, and holds up no other."""
        for name in sorted({*self._vault.store.folders("tenants"), *self.directories}):
            try:
                if name not in self.directories and (tenant := self._vault.find_tenant(name)):
                    self.directories.setdefault(name, Directory(self._vault, tenant))
                if name in self.directories:
                    self.directories[name].refresh()
                self.unreadable.discard(name)
            except (OdolakeError, OSError):
                # Not the error's own words, which may name a device.
                log.error("%s: cannot read its records; `odolake device list` shows why", name)
                self.unreadable.add(name)
        self._looked_up_s = {}

    def receive(self, topic: str, sealed: bytes, may_look_up: bool = True) -> None:
        """Never waits for the vault: a device that is not known yet is looked up on the side."""
        address = None
        try:
            address, shard = parse_up_topic(topic)
            self._open(address, shard, sealed)
        except RefusedError as refusal:
            new = may_look_up and address and refusal.reason in _MAY_BE_NEW
            if new and address and self._room.acquire(blocking=False):
                self._strangers.submit(self._look_up, address, topic, sealed)
            else:
                known = address is not None and address.tenant in self.directories
                self._counts.refused(address.tenant if address and known else None, refusal.reason)

    def answer(self, sender: Sender, kind: Kind, message: Message) -> None:
        sealed = seal(*sender, kind, message.encode())
        self._publish(down_topic(sender.address), sealed)

    def close(self) -> None:
        self._strangers.shutdown(cancel_futures=True)

    def _open(self, address: Address, shard: int, sealed: bytes) -> None:
        if len(sealed) > MAX_SEALED_BYTES:
            raise RefusedError(Reason.TOO_LARGE)
        directory = self.directories.get(address.tenant)
        device = directory and directory.devices.get(address.device)
        if not directory or not device:
            raise RefusedError(Reason.UNKNOWN_DEVICE)
        if device.revoked:
            raise RefusedError(Reason.REVOKED)
        kind, key_id, plain = unseal(address, device.keys, sealed)
        if shard != device.shard:
            raise RefusedError(Reason.TOPIC)
        sender = Sender(address, key_id, device.keys[key_id])
        if kind == Kind.BATCH:
            delivery = decode(plain, Delivery)
            self._counts.heard(address, len(sealed), delivery.backlog, key_id, delivery.report)
            if offer := self._offers.due(address, device, delivery, time.monotonic()):
                self.answer(sender, Kind.PROFILE, offer)
            key = StreamKey.of(directory.tenant, device, delivery.stream)
            self._admit(Arrival(sender, key, delivery))
        elif kind == Kind.TIME_REQUEST:
            reply = TimeReply(decode(plain, TimeRequest).nonce, time.time_ns() // 1000)
            self.answer(sender, Kind.TIME_REPLY, reply)
        else:
            raise RefusedError(Reason.MALFORMED)

    def _look_up(self, address: Address, topic: str, sealed: bytes) -> None:
        with contextlib.ExitStack() as stack:
            stack.callback(self._room.release)
            if time.monotonic() - self._looked_up_s.get(address, -_LOOK_AGAIN_S) >= _LOOK_AGAIN_S:
                try:
                    self._read_vault(address)
                except (OdolakeError, OSError):
                    log.warning("cannot read the vault for a device of %s", address.tenant)
                self._looked_up_s[address] = time.monotonic()
            self.receive(topic, sealed, may_look_up=False)

    def _read_vault(self, address: Address) -> None:
        if address.tenant not in self.directories:
            if not (tenant := self._vault.find_tenant(address.tenant)):
                return
            self.directories.setdefault(tenant.name, Directory(self._vault, tenant))
        self.directories[address.tenant].look_up(address.device)
