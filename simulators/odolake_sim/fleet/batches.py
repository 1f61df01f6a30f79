"""One simulated drive as packed batches. Every vehicle replays them, so none packs its own."""

from dataclasses import replace

import numpy as np

from odolake_sim.vehicle import gnss_samples, simulate
from odolake_wire.batch import BATCH_SPAN_US, Batch
from odolake_wire.codec import pack
from odolake_wire.frames import Frame, Frames
from odolake_wire.names import OBD_BUS

SECONDS_A_BATCH = BATCH_SPAN_US // 1_000_000
# Five PIDs and a fix of seven values, each second.
VALUES_A_BATCH = 12 * SECONDS_A_BATCH
_ENGINE = 0x7E8


def drive_batches(seed: int) -> list[bytes]:
    """The times of each start at zero; a delivery's offset dates it."""
    vehicle = simulate(seed, 0, trips_a_day=1, parked_s=0)
    states, fixes = vehicle.states, gnss_samples(vehicle)
    seconds_us = np.unique(fixes.time_us)
    at = states.take(np.searchsorted(states.time_us, seconds_us))
    replies = {  # by PID: the raw values, and their size in bytes
        0x0D: (at.speed_kmh, 1),
        0x0C: (at.engine_rpm * 4, 2),
        0x05: (at.coolant_c + 40, 1),
        0x11: (at.throttle_pct * 2.55, 1),
        0x5E: (at.fuel_rate_lph * 20, 2),
    }
    packed = []
    for first in range(0, len(seconds_us) - SECONDS_A_BATCH + 1, SECONDS_A_BATCH):
        frames = Frames.of(
            Frame(int(seconds_us[row]), OBD_BUS, _ENGINE, _reply(pid, raw[row], size))
            for row in range(first, first + SECONDS_A_BATCH)
            for pid, (raw, size) in replies.items()
        )
        start_us = int(seconds_us[first])
        within = (fixes.time_us >= start_us) & (fixes.time_us < start_us + BATCH_SPAN_US)
        batch = Batch(frames, fixes.take(within)).shifted(-start_us)
        packed.append(pack(replace(batch, resolution_us=1000)))
    return packed


def _reply(pid: int, raw: float, size: int) -> bytes:
    return (bytes([2 + size, 0x41, pid]) + round(raw).to_bytes(size)).ljust(8, b"\0")
