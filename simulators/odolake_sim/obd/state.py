"""What a simulated vehicle is doing at one moment."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class EngineState:
    running: bool = True  # switched on, even if a hybrid's or stop-start engine stands still
    awake: bool = False  # the ECUs answer although it is switched off, as while charging
    speed_kmh: float = 0
    engine_rpm: float = 800
    odometer_km: float = 48_210.5
    fuel_rate_lph: float = 0.9
    fuel_level_pct: float = 62
    coolant_c: float = 88
    ambient_c: float = 17
    load_pct: float = 22
    throttle_pct: float = 14
    battery_pct: float = 55  # of a hybrid's traction battery
    voltage_v: float = 14.1
    run_time_s: float | None = None  # if None, the ECU counts it while `running`
    codes: tuple[str, ...] = ()  # stored, such as "P0171"
    pending_codes: tuple[str, ...] = ()
    permanent_codes: tuple[str, ...] = ()


PARKED = EngineState(running=False, engine_rpm=0, fuel_rate_lph=0, load_pct=0, voltage_v=12.6)

# The state at a time, in seconds since the simulation began.
StateAt = Callable[[float], EngineState]
