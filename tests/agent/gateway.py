"""A recorder and its spool, on a clock that is moved by hand."""

from odolake_agent.clock import Clock
from odolake_agent.counters import Counters
from odolake_agent.recorder import Recorder
from odolake_agent.shutdown import Shutdown
from odolake_agent.spool.spool import Spool
from odolake_wire.codec import unpack
from odolake_wire.frames import Frame, Frames
from odolake_wire.names import GNSS, GNSS_SOURCE, GNSS_UNITS
from odolake_wire.samples import Name, Sample, Samples
from tests.agent.standin import FakeSystem, agent_config

S = 1_000_000


class Gateway:
    def __init__(self, folder, system=None, **more):
        self.system, counters, config = system or FakeSystem(), Counters(), agent_config(**more)
        self.clock = Clock(self.system)
        self.spool = Spool(folder / "spool.db", 10**9, counters)
        self.recorder = Recorder(config, self.clock, self.spool, counters)
        self.shutdown = Shutdown(config.parked, self.recorder, lambda: bool(self.spool.ready(1)))
        self.sink = self.recorder.capture

    def frame(self, can_id=1):
        """Its payload is the time at which it truly happened."""
        true_us = self.system.now_us + self.system.true_offset_us
        self.sink.add_frames(
            Frames.of([Frame(self.system.now_us, "can0", can_id, true_us.to_bytes(8))])
        )

    def fix(self):
        names = [Name(GNSS_SOURCE, GNSS, signal) for signal in GNSS_UNITS]
        self.sink.add_samples(Samples.of(Sample(self.system.now_us, name, 1) for name in names))

    def run(self, seconds, each=lambda: None, step_s=1):
        for _ in range(seconds // step_s):
            each()
            self.system.now_us += step_s * S
            self.recorder.step()
            self.shutdown.step()

    def end(self):
        self.recorder.step(flush=True)
        self.spool.close()

    def ready(self):
        entries = [self.spool.get(key) for key, _ in self.spool.ready(10_000)]
        return [(each, unpack(each.packed).shifted(each.offset_us)) for each in entries]

    def errors_us(self, estimated=False):
        batches = [batch for entry, batch in self.ready() if entry.estimated == estimated]
        rows = [row for batch in batches for row in batch.frames.rows()]
        return [row.time_us - int.from_bytes(row.data) for row in rows]

    def vins(self):
        return {(row.can_id, b.vin) for _, b in self.ready() for row in b.frames.rows()}

    def samples(self, message):
        rows = [row for _, batch in self.ready() for row in batch.samples.rows()]
        return [row for row in rows if row.name.message == message]
