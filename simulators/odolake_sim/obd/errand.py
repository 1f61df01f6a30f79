"""The vehicle behind the simulator commands: it drives from one traffic light to the next."""

import math
from dataclasses import replace

from odolake_sim.obd.state import PARKED, EngineState, StateAt

_LEG_S = 90.0
_TOP_KMH = 70.0
_WHEELS_ID = 0x0B4


def errand(codes: tuple[str, ...] = (), park_after_s: float = math.inf) -> StateAt:
    def state(time_s: float) -> EngineState:
        # It begins a quarter of the way through a leg, so that a first look shows it moving.
        driven_s = min(time_s, park_after_s) + _LEG_S / 4
        angle = 2 * math.pi * driven_s / _LEG_S
        speed_kmh = _TOP_KMH / 2 * (1 - math.cos(angle))
        km = _TOP_KMH / 2 * (driven_s - _LEG_S / (2 * math.pi) * math.sin(angle)) / 3600
        load_pct = 30 + 25 * math.sin(angle)
        moving = EngineState(
            speed_kmh=speed_kmh,
            engine_rpm=800 + 22 * speed_kmh,
            load_pct=load_pct,
            throttle_pct=10 + load_pct / 2,
            fuel_rate_lph=0.8 + speed_kmh * load_pct / 500,
        )
        now = moving if time_s < park_after_s else PARKED
        return replace(now, odometer_km=now.odometer_km + km, codes=codes)

    return state


def wheel_frames(state: EngineState) -> list[tuple[int, bytes]]:
    """What it sends unasked while on: its speed in hundredths of a km/h."""
    speed = round(state.speed_kmh * 100).to_bytes(2)
    return [(_WHEELS_ID, bytes(5) + speed + bytes(1))] if state.running else []
