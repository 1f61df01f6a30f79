"""The agent's recorder, spool and uplink in a process, on a simulated bus and a simulated clock.

Each frame holds a number of its own. Standard output is the truth that the lake is judged by:
`made FIRST END TIME_US` before frames are handed over, and `safe END` once none is in memory.
SIGUSR1 makes the wall clock jump. SIGTERM ends the frames, and it exits once its spool is empty.
"""

import os
import random
import signal
import sys
import time
from pathlib import Path

from odolake_agent.clock import Clock, SystemTime
from odolake_agent.counters import Counters
from odolake_agent.process import lean_imports, stop_on_signals
from odolake_wire.agent_config import AgentConfig
from odolake_wire.frames import Frame, Frames
from odolake_wire.settings import load_settings

FRAMES_A_BATCH = 5
YEAR_US = 365 * 86_400 * 10**6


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
    os.write(1, f"{' '.join(map(str, words))}\n".encode())


def run(folder, number, booted_us):
    with lean_imports():
        from odolake_agent.recorder import Recorder
        from odolake_agent.spool.spool import Spool
        from odolake_agent.uplink.uplink import Uplink

    system, stop = JumpingTime(booted_us, number), stop_on_signals()
    signal.signal(signal.SIGUSR1, system.jump)
    config = load_settings(folder / "agent.toml", AgentConfig)
    clock, counters = Clock(system), Counters()
    spool = Spool(folder / "spool.db", 10**9, counters)
    recorder = Recorder(config, clock, spool, counters)
    with Uplink(config, folder, spool, counters, clock):
        while not stop.wait(0.2):
            numbers = range(number, number := number + FRAMES_A_BATCH)
            now_us = clock.now_us()
            say("made", numbers.start, number, time.time_ns() // 1000)
            frames = (Frame(now_us, "can0", 256, n.to_bytes(4, "little")) for n in numbers)
            recorder.capture.add_frames(Frames.of(frames))
            recorder.step(flush=True)
            if not spool.problem:
                say("safe", number)
        recorder.step(flush=True)
        while spool.count:
            recorder.step()
            time.sleep(0.05)
    say("safe", number)


if __name__ == "__main__":
    run(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
