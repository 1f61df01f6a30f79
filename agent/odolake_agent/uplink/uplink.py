"""Sends what the spool has ready, applies the collector's receipts, and asks it the time."""

import logging
import os
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from odolake_agent.backoff import pause_s
from odolake_agent.clock import Clock
from odolake_agent.counters import Counters
from odolake_agent.profile.keeper import Keeper
from odolake_agent.spool.entry import Key
from odolake_agent.spool.spool import Spool
from odolake_agent.uplink.connection import Connection
from odolake_agent.uplink.outbox import Outbox
from odolake_agent.uplink.window import FIRST_BATCHES, MAX_BATCHES, Window
from odolake_wire.agent_config import AgentConfig
from odolake_wire.errors import RefusedError
from odolake_wire.messages import (
    Acknowledgement,
    Delivery,
    ProfileOffer,
    TimeReply,
    TimeRequest,
    Verdict,
    decode,
)
from odolake_wire.seal import Kind, unseal

log = logging.getLogger(__name__)

CONNECTED = "connected"
_POLL_S = 0.2
_ROUTE_S = 2.0


class Uplink:
    """Runs in a thread of its own, so that no wait on the network holds up the spool."""

    def __init__(
        self,
        config: AgentConfig,
        folder: Path,
        spool: Spool,
        counters: Counters,
        clock: Clock | None = None,
        keeper: Keeper | None = None,
    ) -> None:
        """Without a clock it is a replay's: in order, whatever the budget."""
        self._keeper = keeper
        self._outbox = Outbox(config.budget, spool, clock) if clock else None
        self._next: Callable[[int], list[tuple[Key, int]]]
        self._next = self._outbox.next if self._outbox else spool.ready
        self._attempts: deque[int] = deque(maxlen=4 * MAX_BATCHES)
        self._config, self._folder, self._spool = config, folder, spool
        self._counters, self._clock = counters, clock
        config.broker.client("", folder)  # unreadable TLS files are an error now, not a retry
        self.state = "connecting"
        self.settled = 0
        self.refusals: Counter[tuple[bytes, str]] = Counter()  # by stream and reason
        self._window = Window()
        self._failures = 0
        self._asked_us: dict[bytes, int] = {}  # by nonce
        self._ask_s = 0.0
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="uplink", daemon=True)

    def __enter__(self) -> "Uplink":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join(1)  # it may be deep in a look-up or a handshake, which nothing needs
        if self._outbox:
            self._outbox.save()

    def sending(self) -> bool:
        """Whether anything is spooled that does not wait for budget."""
        return bool(self._next(1))

    def _run(self) -> None:
        while not self._stop.is_set():
            try:
                with closing(Connection(self._config, self._folder)) as connection:
                    connection.open()
                    self._converse(connection)
            except Exception as error:  # whatever it was, the remedy is a new connection
                self._counters.add("link_errors")
                self._report(f"no link to {self._config.broker.url}: {error}")
                self._stop.wait(pause_s(self._failures, 0.3, 30))
                self._failures += 1

    def _converse(self, connection: Connection) -> None:
        # A replay is one user's, and part of no crowd.
        self._window, self._ask_s = Window(FIRST_BATCHES if self._clock else MAX_BATCHES), 0.0
        opened_s = route_s = time.monotonic()
        while not self._stop.is_set():
            if self._outbox and time.monotonic() >= route_s:
                self._outbox.unmetered = connection.unmetered()
                route_s = time.monotonic() + _ROUTE_S
            if connection.ready:
                self._send(connection)
            self._count_traffic(connection)
            for sealed in connection.receive(_POLL_S):
                try:
                    self._receive(sealed)
                except RefusedError:
                    self._counters.add("link_bad_messages")
            if time.monotonic() > opened_s + 60:
                self._failures = 0
        self._count_traffic(connection)

    def _count_traffic(self, connection: Connection) -> None:
        sent, received = connection.take_traffic()
        self._counters.add("bytes_sent", sent)
        self._counters.add("bytes_received", received)
        if self._outbox:
            self._outbox.spend(sent + received)

    def _send(self, connection: Connection) -> None:
        now_s = time.monotonic()
        ready = self._next(MAX_BATCHES + 1)
        if self._clock and now_s >= self._ask_s and self._clock.wants_time(sending=bool(ready)):
            self._ask_time(connection, self._clock, now_s)
        for key, attempt in self._window.choose(ready, now_s):
            entry = self._spool.lend(key)
            if entry is None:
                self._window.forget(key)
                continue
            self._attempts.append(attempt)
            delivery = Delivery(
                *(*key, entry.packed, entry.offset_us, entry.estimated, attempt),
                backlog=self._spool.count,
                report=self._keeper.report if self._keeper else None,
            )
            connection.send(Kind.BATCH, delivery.encode(), partial(self._left, key))
        if self._window.deserted or len(self._asked_us) > 3:
            self._report(
                "the collector does not answer; check that `odolake collect` runs on this broker"
                f" and that it knows {self._config.address} by this key"
            )
        else:
            self._report(CONNECTED)

    def _left(self, key: Key) -> None:
        self._window.left(key, time.monotonic())

    def _ask_time(self, connection: Connection, clock: Clock, now_s: float) -> None:
        self._ask_s = now_s + pause_s(len(self._asked_us), 1, 60)
        nonce = os.urandom(16)
        self._asked_us = {**dict(list(self._asked_us.items())[-15:]), nonce: clock.now_us()}
        connection.send(Kind.TIME_REQUEST, TimeRequest(nonce).encode())

    def _receive(self, sealed: bytes) -> None:
        config = self._config
        kind, _, plain = unseal(config.address, {config.key_id: config.key}, sealed)
        if kind == Kind.ACKNOWLEDGEMENT:
            self._apply(decode(plain, Acknowledgement))
        elif kind == Kind.PROFILE and self._keeper:
            offer = decode(plain, ProfileOffer)
            if offer.attempt in self._attempts:
                self._keeper.offer(offer)
        elif kind == Kind.TIME_REPLY and self._clock:
            reply = decode(plain, TimeReply)
            asked_us = self._asked_us.pop(reply.nonce, None)
            if asked_us is not None and self._clock.offer_reply(reply.time_us, asked_us):
                self._asked_us.clear()

    def _apply(self, acknowledgement: Acknowledgement) -> None:
        done = []
        for receipt in acknowledgement.receipts:
            if not self._window.receive(receipt, time.monotonic()):
                continue
            self._failures = 0
            key = Key(receipt.stream, receipt.sequence)
            if receipt.verdict == Verdict.REFUSED:
                reason = receipt.reason or "no reason given"
                self.refusals[key.stream, reason] += 1
                self._counters.add("batches_refused")
                self._spool.refuse(key, reason)
                self.settled += 1
            elif receipt.verdict != Verdict.LATER:
                done.append(key)
        if done:
            self._spool.delete(done)
            self.settled += len(done)

    def _report(self, state: str) -> None:
        if state != self.state:
            log.log(logging.INFO if state == CONNECTED else logging.WARNING, "%s", state)
        self.state = state
