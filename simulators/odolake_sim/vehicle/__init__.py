"""Seeded vehicles that drive through one town and know their own truth."""

from odolake_sim.vehicle.bus import DBC_PATH, Emitted, can_frames
from odolake_sim.vehicle.candump import write_candump
from odolake_sim.vehicle.gnss import gnss_samples
from odolake_sim.vehicle.life import Trip, Vehicle, simulate

__all__ = [
    "DBC_PATH",
    "Emitted",
    "Trip",
    "Vehicle",
    "can_frames",
    "gnss_samples",
    "simulate",
    "write_candump",
]
