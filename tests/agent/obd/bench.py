"""A test bench: the real client, in simulated time, against scripted or simulated adapters."""

from collections import Counter
from dataclasses import dataclass, field

from odolake_agent.obd.client import Client
from odolake_agent.obd.elm_console import Console
from odolake_agent.obd.elm_link import ElmLink
from odolake_agent.obd.exchange import Request, frames_of
from odolake_agent.sources.obd import ObdSource
from odolake_dbc.decoder import Decoder
from odolake_sim.obd.ecu import Ecu, EngineState
from odolake_sim.obd.elm import BANNER, Elm327
from odolake_sim.obd.elm_bus import VehicleBus
from odolake_sim.obd.simulated_time import Recording, SimulatedClock, SimulatedPort
from odolake_wire.obd_config import Obd

CRUISING = EngineState(speed_kmh=50, engine_rpm=1726, coolant_c=90, codes=("P0171",))
SPEED = ("OBD_0D", "VehicleSpeed")


def car(state=CRUISING, faults=(), ecus=None, **bus):
    """`state` is one EngineState, or a function of the time."""
    state_at = state if callable(state) else lambda time_s: state
    return Elm327(VehicleBus(ecus or [Ecu(state_at)], **bus), faults=faults)


@dataclass
class ScriptedPort:
    """Answers the commands in `script` with its bytes, and leaves the others to the simulator.

    A script's `|` separates lines. A list is used up, one item each time.
    """

    inner: SimulatedPort
    script: dict
    chunk: int = 4096
    written: list = field(default_factory=list)
    waiting: bytes = b""

    def write(self, data):
        command = data.decode().strip()
        self.written.append(command)
        is_counted = not command.startswith("AT") and len(command) % 2
        reply = self.script.get(command[:-1] if is_counted else command)
        if isinstance(reply, list):
            reply = reply.pop(0) if reply else None
        if reply is None:
            self.inner.write(data)
            return
        self.inner.clock.time_s += 0.02
        text = isinstance(reply, str)
        self.waiting += (reply.replace(" | ", "\r") + "\r\r>").encode() if text else reply

    def read(self, timeout_s):
        self.waiting = self.waiting or self.inner.read(timeout_s)
        data, self.waiting = self.waiting[: self.chunk], self.waiting[self.chunk :]
        return data

    def close(self):
        pass


class Bench:
    def __init__(self, script=None, elm=None, chunk=4096):
        self.clock = SimulatedClock()
        self.elm = elm or car()
        self.port = ScriptedPort(SimulatedPort(self.elm, self.clock), script or {}, chunk)
        self.link = ElmLink(Console(self.port, self.clock), BANNER)
        self.counts = Counter()
        self.client = Client(self.link, lambda name: self.counts.update([name]))

    def ask(self, digits):
        """The values that one request gives."""
        payload = bytes.fromhex(digits)
        return values(frames_of(self.client.ask(Request(payload[0], payload[1:])).replies, "obd"))

    def record(self, duration_s, settings=None, activity=None, motion=None, captured=()):
        """`activity` and `motion` give the time at which other sources last saw any."""

        def last_us(seen):
            last_s = seen and seen(self.clock.time_s)
            return None if last_s is None else round(last_s * 1e6)

        self.clock.end_s = duration_s
        recording = Recording(self.clock.now_us, lambda: last_us(activity), lambda: last_us(motion))
        ObdSource(settings or Obd(), captured).read(self.link, recording, self.clock)
        return recording


def values(frames):
    """{(ecu, message, signal): values}, by the decoder that the collector uses."""
    found = Decoder([]).decode(frames).series
    return {(s.source.partition("/")[2], s.message, s.signal): s.value.tolist() for s in found}


def times_s(frames, name=SPEED):
    found = Decoder([]).decode(frames).series
    return sorted(t / 1e6 for s in found if (s.message, s.signal) == name for t in s.time_us)


def sent_s(elm, after_s=0, before_s=float("inf")):
    return [t.time_s for t in elm.bus.transmissions if after_s <= t.time_s < before_s]
