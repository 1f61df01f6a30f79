"""The agent's recorder, spool and uplink in a process, on a simulated bus and a simulated clock.

It waits for its arguments on standard input, so that it can be started ahead of need. Each step
reads five frames and a sample, each with a number of its own, and holds them in the open batch
until the next. Standard output is the truth that account.py judges the lake by. SIGUSR1 makes the
wall clock jump, and SIGUSR2 sets the spool's cap just under its size for one step. SIGTERM ends the
steps, and it exits once its spool is empty.
"""

import json
import os
import random
import signal
import sys
import time
from pathlib import Path

from odolake_agent.process import lean_imports
from odolake_wire.commands import stop_on_signals

with lean_imports():
    from odolake_agent.clock import Clock, SystemTime
    from odolake_agent.counters import Counters
    from odolake_agent.recorder import Recorder
    from odolake_agent.spool.spool import Spool
    from odolake_agent.spool.store import Store
    from odolake_agent.uplink.uplink import Uplink
    from odolake_wire.agent_config import AgentConfig
    from odolake_wire.codec import unpack
    from odolake_wire.frames import Frame, Frames
    from odolake_wire.samples import Name, Sample, Samples
    from odolake_wire.settings import load_settings
    from tests.field.faults.account import SIGNALS, losses, numbers_of

YEAR_US = 365 * 86_400 * 10**6
MARK = Name("bench", "Step", SIGNALS["samples"])
ROOMY_BYTES = 10**9


class JumpingTime(SystemTime):
    """No NTP, and a wall clock that is anywhere from 1970 to years ahead."""

    def __init__(self, booted_us, seed):
        self._booted_us, self._chance = booted_us, random.Random(seed)
        self.jump()

    def jump(self, *_):
        self._offset_us = self._chance.randrange(70 * YEAR_US)

    def boot_id(self):
        return str(self._booted_us)

    def boot_us(self):
        return super().boot_us() - self._booted_us

    def wall_offset_us(self):
        return self._offset_us

    def synchronized(self):
        return False


def say(*words):
    os.write(1, f"{json.dumps(words)}\n".encode())


class TellingSpool(Spool):
    def add(self, entries, notes=None):
        for entry in entries:
            batch = unpack(entry.packed)
            numbers = {
                "frames": [int.from_bytes(row.data, "little") for row in batch.frames.rows()],
                "samples": [int(row.value) for row in batch.samples.rows() if row.name == MARK],
            }
            say("batch", str(entry.key), numbers, losses(entry.counts))
        super().add(entries, notes)

    def delete(self, keys):
        with self._lock:
            held = [str(key) for key in keys if self.get(key)]
            say("settling", held)
            super().delete(keys)
            say("settled", held)

    def used_bytes(self):
        with self._lock:
            return self._card.read(Store.used_bytes, 0)

    def _count_evicted(self, entry):
        say("evicted", str(entry.key))
        super()._count_evicted(entry)


def read(capture, step):
    now_us, numbers = capture.now_us(), numbers_of(step)
    frames = Frames.of(
        Frame(now_us, "can0", 256, n.to_bytes(4, "little")) for n in numbers["frames"]
    )
    samples = Samples.of(Sample(now_us, MARK, n) for n in numbers["samples"])
    say("reading", step, time.time_ns() // 1000)
    capture.add_frames(frames)
    capture.add_samples(samples)
    say("read", step)


def run(folder, step, booted_us):
    system, stop, squeezes = JumpingTime(booted_us, step), stop_on_signals(), []
    signal.signal(signal.SIGUSR1, system.jump)
    signal.signal(signal.SIGUSR2, lambda *_: squeezes.append(1))
    config = load_settings(Path(folder, "agent.toml"), AgentConfig)
    clock, counters = Clock(system), Counters()
    spool = TellingSpool(Path(folder, "spool.db"), ROOMY_BYTES, counters)
    recorder = Recorder(config, clock, spool, counters)
    with Uplink(config, Path(folder), spool, counters, clock):
        while not stop.is_set():
            read(recorder.capture, step)
            step += 1
            stop.wait(0.2)
            spool.max_bytes = spool.used_bytes() - squeezes.pop() if squeezes else ROOMY_BYTES
            recorder.step(flush=True)
        spool.max_bytes = ROOMY_BYTES
        recorder.step(flush=True)
        while spool.count:
            recorder.step()
            time.sleep(0.05)


if __name__ == "__main__":
    run(*json.loads(sys.stdin.readline()))
