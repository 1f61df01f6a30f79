"""A stand-in for the collector, and configurations that reach it."""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import msgspec

from odolake_agent.capture import Capture
from odolake_agent.clock import Clock
from odolake_agent.counters import Counters
from odolake_wire.agent_config import AgentConfig
from odolake_wire.broker import Broker
from odolake_wire.codec import unpack
from odolake_wire.frames import CONTEXT
from odolake_wire.messages import (
    Acknowledgement,
    Delivery,
    Receipt,
    TimeReply,
    TimeRequest,
    Verdict,
    decode,
)
from odolake_wire.seal import Kind, seal, unseal
from odolake_wire.topics import Address, down_topic, up_topic

ADDRESS, KEY = Address("acme", "van-1"), bytes(range(32))
START_US = 1_780_000_000_000_000
FIX = {
    "Latitude": -33.8568,
    "Longitude": -70.6483,
    "Speed": 52.0,
    "Heading": 271.5,
    "Altitude": 540.5,
    "Satellites": 9,
    "HDOP": 0.9,
}


def agent_config(port=9, **more):
    broker = Broker(url=f"mqtt://127.0.0.1:{port}")
    return AgentConfig(
        tenant="acme", device="van-1", shard=5, key_id=1, key=KEY, broker=broker, **more
    )


def write_config(folder, port=9, **more):
    path = folder / "agent.toml"
    path.write_bytes(msgspec.toml.encode(agent_config(port, **more)))
    return path


class StandIn:
    """Answers each batch with `judge(delivery)`: a Verdict, or None for silence."""

    def __init__(self, port, judge=lambda delivery: Verdict.STORED, utc_us=None):
        self.port, self.judge = port, judge
        self.utc_us = utc_us or (lambda: time.time_ns() // 1000)
        self.deliveries, self.stored, self.time_requests = [], {}, []
        subscribed = threading.Event()
        self.client = client = agent_config(port).broker.client("stand-in", Path())
        client.on_connect = lambda *_: client.subscribe(up_topic(ADDRESS, 5))
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = self._on_message
        client.reconnect_delay_set(0.1, 0.1)
        client.connect("127.0.0.1", port)
        client.loop_start()
        assert subscribed.wait(30)

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()

    def send(self, kind, message, key=KEY):
        self.client.publish(down_topic(ADDRESS), seal(ADDRESS, 1, key, kind, message.encode()))

    def batches(self):
        """The stored batches in UTC, each stream in order."""
        stored = [delivery for _, delivery in sorted(self.stored.copy().items())]
        return [unpack(each.packed).shifted(each.offset_us) for each in stored]

    def frames(self):
        rows = [row for batch in self.batches() for row in batch.frames.rows()]
        return [row for row in rows if not row.flags & CONTEXT]

    def samples(self, message):
        rows = [row for batch in self.batches() for row in batch.samples.rows()]
        return [row for row in rows if row.name.message == message]

    def _on_message(self, _client, _data, message):
        kind, _, plain = unseal(ADDRESS, {1: KEY}, message.payload)
        if kind == Kind.TIME_REQUEST:
            self.time_requests.append(decode(plain, TimeRequest))
            if utc_us := self.utc_us():
                self.send(Kind.TIME_REPLY, TimeReply(self.time_requests[-1].nonce, utc_us))
            return
        delivery = decode(plain, Delivery)
        self.deliveries.append(delivery)
        verdict = self.judge(delivery)
        if verdict == Verdict.STORED:
            self.stored.setdefault((delivery.stream, delivery.sequence), delivery)
        if verdict is not None:
            reason = "impossible_time" if verdict == Verdict.REFUSED else ""
            receipt = Receipt(delivery.stream, delivery.sequence, verdict, delivery.attempt, reason)
            self.send(Kind.ACKNOWLEDGEMENT, Acknowledgement((receipt,)))


class FakeSystem:
    """A gateway's clocks, moved by hand. The true UTC is `boot_us() + true_offset_us`."""

    def __init__(self, boot="first", true_offset_us=START_US, wall_offset_us=0):
        self.boot, self.true_offset_us, self.wall_us = boot, true_offset_us, wall_offset_us
        self.now_us, self.ntp = 20_000_000, False

    def boot_id(self):
        return self.boot

    def boot_us(self):
        return self.now_us

    def wall_offset_us(self):
        return self.wall_us

    def synchronized(self):
        return self.ntp

    def synchronize(self):
        self.wall_us, self.ntp = self.true_offset_us, True


def synchronized(boot="first"):
    system = FakeSystem(boot)
    system.synchronize()
    return system


@contextmanager
def running(work):
    """Runs `work(stop)` in a thread; at the end stops it and raises what it raised."""
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(work, stop)
        try:
            yield future
        finally:
            stop.set()
        future.result()


def capture_of(system=None, **more):
    counters = Counters()
    return Capture(agent_config(**more), Clock(system), counters), counters


def udp_pair():
    """Like a CAN socket, it keeps datagrams apart, stamps them and counts those it drops."""
    ours, theirs = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
    ours.bind(("127.0.0.1", 0))
    theirs.connect(ours.getsockname())
    return ours, theirs
