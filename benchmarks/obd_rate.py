"""OBD-II samples a second, ours and python-OBD's, against the same simulated ELM327.

The adapter and the car are simulated in a process of their own, in real time: 38,400 baud, and an
ECU that takes 10 or 30 ms to answer. Ours is the agent's whole source. Both are timed once they
have settled, so the agent's reading of trouble codes, once a minute, falls outside the measurement.
"""

import sys
import time
from contextlib import closing

import numpy as np
import obd

from benchmarks.measure import report
from benchmarks.programs import serving
from odolake_agent.sources.obd import ObdSource
from odolake_dbc.decoder import Decoder
from odolake_sim.obd.serve import in_background
from odolake_sim.obd.simulated_time import Recording
from odolake_wire.obd_config import Obd
from tests.parts import wait_until

PIDS = (0x04, 0x05, 0x0B, 0x0C, 0x0D, 0x0E, 0x0F, 0x10, 0x11, 0x1F, 0x2F, 0x42)
STEADY = (0x05, 0x0F, 0x2F, 0x42)  # the simulated drive changes the others
SECONDS = 5.0


def ours(port, seconds):
    """Samples a second, and the last value of each PID."""
    source = ObdSource(Obd(port=port, pids=PIDS, every_s={f"{pid:02X}": 0 for pid in PIDS}))
    recording = Recording(lambda: time.monotonic_ns() // 1000)
    with in_background(lambda stop: source.run(recording, stop)):
        wait_until(lambda: (recording.frames.data[:, 1] == 0x4A).any(), "the last kind of codes")
        began_us = recording.now_us()
        time.sleep(seconds)
        ended_us = recording.now_us()
    series = {each.message: each for each in Decoder([]).decode(recording.frames).series}
    read = {pid: series[f"OBD_{pid:02X}"] for pid in PIDS}
    times_us = np.concatenate([each.time_us for each in read.values()])
    samples = np.count_nonzero((times_us > began_us) & (times_us <= ended_us))
    return samples * 1e6 / (ended_us - began_us), {pid: s.value[-1] for pid, s in read.items()}


def python_obd(port, seconds):
    with closing(obd.OBD(port, baudrate=38_400, fast=True)) as connection:

        def read_all():
            return {pid: connection.query(obd.commands[1][pid]).value.magnitude for pid in PIDS}

        read_all()  # from which it learns how many frames to expect
        began, rounds = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - began) < seconds:
            last, rounds = read_all(), rounds + 1
    return rounds * len(PIDS) / elapsed, last


def main(seconds: float = SECONDS) -> None:
    for delay_ms in (10, 30):
        for kind, options, target in (
            ("ELM327", (), 3),
            ("clone that cannot batch", ("--fault", "first-pid-only"), 1),
        ):
            adapter = "odolake-sim", "elm327", "--baud", 38_400, "--ecu-delay", delay_ms, *options
            with serving(*adapter) as (_, started):
                port = started.output
                peer_rate, theirs = python_obd(port, seconds)
                rate, values = ours(port, seconds)
            if not np.allclose([values[pid] for pid in STEADY], [theirs[pid] for pid in STEADY]):
                sys.exit(f"the values differ: {values} and {theirs}")
            work = f"read {len(PIDS)} PIDs, simulated {kind}, ECU delay {delay_ms} ms"
            report(work, rate, "python-OBD", peer_rate, "samples/s", target, higher_is_better=True)


if __name__ == "__main__":
    main()
