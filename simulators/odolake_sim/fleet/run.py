"""Drives the fleet in real time. All vehicles share one connection, which keeps this cheap."""

import random
import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from odolake_collector.home import Home
from odolake_collector.vault import Device
from odolake_sim.fleet.air import Air, Weather
from odolake_sim.fleet.batches import SECONDS_A_BATCH, drive_batches
from odolake_sim.fleet.member import Member
from odolake_wire.broker import KEEPALIVE_S
from odolake_wire.errors import OdolakeError
from odolake_wire.topics import down_topic

_LOOK_AGAIN_S = 2.6  # for batches that are overdue
_AT_A_TIME = 200  # things done between two looks at the socket
_PATIENCE_S = 150  # more than two of the window's longest pauses


@dataclass(frozen=True)
class Reading:
    time_s: float
    made: int  # batches
    backlog: int  # of those, the ones not yet acknowledged
    sent: int  # messages, repeats included


def check_broker(home: Home) -> None:
    if home.authority:
        raise OdolakeError(
            "this home's broker lets a connection speak for one device only, and the simulated"
            " fleet shares one; point ODOLAKE_HOME at a home of its own"
        )


class Fleet:
    def __init__(
        self, home: Home, tenant: str, devices: Sequence[Device], weather: Weather, seed: int = 0
    ) -> None:
        self._broker, self._weather = home.broker, weather
        self._client = home.broker.client(f"odolake-fleet-{secrets.token_hex(4)}", home.folder)
        self._air = Air(weather, seed)
        self._sent = self._heard = 0
        chance, batches = random.Random(seed), drive_batches(seed)
        self.start_us = time.time_ns() // 1_000_000 * 1000
        members = (
            Member(tenant, device, batches, chance.randrange(len(batches)), self.start_us)
            for device in devices
        )
        self._members = {down_topic(member.address): member for member in members}

    def run(self, seconds: float, watch: Callable[[Reading], None]) -> Reading:
        """Drives for `seconds`, and returns once all is acknowledged. `watch` hears each second."""
        self._connect()
        air, members = self._air, self._members.values()
        batches = max(round(seconds / SECONDS_A_BATCH), 1)
        for number, member in enumerate(members):
            first_s = SECONDS_A_BATCH * (1 + number / len(members))  # a batch closes at its end
            air.at(first_s, self._drive, member, batches, first_s)
        if self._weather.outage_s:
            air.at(self._weather.outage_at_s + self._weather.outage_s, self._come_back)
        started_s, last, progress_s = time.monotonic(), self._reading(), 0.0
        try:
            while last.made < batches * len(members) or last.backlog:
                self._exchange(wait=air.advance(time.monotonic() - started_s, _AT_A_TIME))
                if int(air.now_s) > int(last.time_s):
                    before, last = last, self._reading()
                    watch(last)
                    if air.out or last.made - last.backlog > before.made - before.backlog:
                        progress_s = air.now_s
                if air.now_s > progress_s + _PATIENCE_S:
                    raise OdolakeError(
                        f"nothing was acknowledged for {_PATIENCE_S} s; run `odolake collect`"
                    )
        finally:
            self._client.disconnect()
        return last

    def _connect(self) -> None:
        def on_message(_client: Any, _data: Any, message: Any) -> None:
            self._heard += 1
            if member := self._members.get(message.topic):
                self._air.carry(self._receive, member, message.payload)

        self._client.on_message = on_message
        try:
            self._client.connect(self._broker.host, self._broker.port, KEEPALIVE_S)
        except OSError as error:
            raise OdolakeError(
                f"cannot reach {self._broker.url} ({error}); start `odolake collect` first"
            ) from error
        while not self._client.is_connected():
            self._exchange(wait=True)
        self._client.subscribe("odolake/down/+")

    def _exchange(self, wait: bool) -> None:
        before = self._heard
        failed = self._client.loop(0.01 if wait else 0)
        while not failed and self._heard > before:  # paho reads one message a call
            before, failed = self._heard, self._client.loop_read()
        if failed:
            raise OdolakeError(f"{self._broker.url} closed the connection; see its log")

    def _drive(self, member: Member, batches: int, due_s: float) -> None:
        """Closes a batch if one is due, sends what it may, and comes again."""
        if member.made < batches and self._air.now_s >= due_s:
            member.close_batch()
            due_s += SECONDS_A_BATCH
        self._send(member)
        again_s = self._air.now_s + _LOOK_AGAIN_S
        if member.made < batches:
            self._air.at(min(due_s, again_s), self._drive, member, batches, due_s)
        elif member.spool:
            self._air.at(again_s, self._drive, member, batches, due_s)

    def _come_back(self) -> None:
        for member in self._members.values():
            member.reconnect()
            self._air.at(self._air.now_s, self._send, member)

    def _send(self, member: Member) -> None:
        if member.spool and not self._air.out:
            for sealed in member.send(self._air.now_s):
                self._sent += 1
                self._air.carry(self._client.publish, member.topic, sealed)

    def _receive(self, member: Member, sealed: bytes) -> None:
        member.receive(sealed, self._air.now_s)
        self._send(member)

    def _reading(self) -> Reading:
        members = self._members.values()
        made, backlog = sum(m.made for m in members), sum(len(m.spool) for m in members)
        return Reading(self._air.now_s, made, backlog, self._sent)
