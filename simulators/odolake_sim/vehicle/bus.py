"""A vehicle's CAN frames. The bits are packed here, with none of the decoder's code."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from odolake_agent.process import lean_imports
from odolake_sim.vehicle.gnss import fixes
from odolake_sim.vehicle.life import TICK_US, Vehicle
from odolake_wire import names
from odolake_wire.frames import EXTENDED, Frames
from odolake_wire.location import Location

DBC_PATH = Path(__file__).with_name("car.dbc")
RECEIVER_MESSAGES = ("GNSS_POSITION", "GNSS_COURSE")
_COORDINATES = (("GNSS_POSITION", "Latitude"), ("GNSS_POSITION", "Longitude"))
_ONLY_EXACT = (("GNSS_COURSE", "Heading"), ("GNSS_COURSE", "Altitude"))

Values = Mapping[str, Any]  # by signal: an array with a value for each frame, or one for all


@dataclass(frozen=True, eq=False)
class Emitted:
    frames: Frames
    values: Counter[tuple[str, str]]  # how many the frames hold, by message and signal
    void_fixes: int

    def storable(self, location: Location) -> Counter[tuple[str, str]]:
        """The values that belong in the lake under a location policy. The VIN never does."""
        kept = Counter({name: count for name, count in self.values.items() if name[0] != "VIN"})
        if location != "exact":
            kept -= Counter({name: kept[name] for name in _ONLY_EXACT})
            for name in _COORDINATES:
                kept[name] -= self.void_fixes if location == "coarse" else kept[name]
        return +kept


def can_frames(
    vehicle: Vehicle, bus: str = "can0", messages: Collection[str] | None = None
) -> Emitted:
    """In order of time. `messages` picks some of the DBC's, such as RECEIVER_MESSAGES."""
    random = np.random.default_rng([vehicle.seed, 2])
    parts, counts, void_fixes = [], Counter[tuple[str, str]](), 0
    for slot, (name, time_us, values) in enumerate(_messages(vehicle)):
        # Each message has its turn on the bus, and comes a little late.
        time_us = time_us + slot * 700 + random.integers(0, 400, len(time_us))
        if messages is None or name in messages:
            parts.append(encode(name, time_us, values, bus))
            counts.update({(name, signal): len(time_us) for signal in values})
            void_fixes += int(np.count_nonzero(np.logical_not(values.get("PositionValid", True))))
    return Emitted(in_order(parts), counts, void_fixes)


def in_order(parts: list[Frames]) -> Frames:
    frames = Frames.concat(parts)
    return frames.take(frames.time_us.argsort(kind="stable"))


def encode(name: str, time_us: NDArray[np.int64], values: Values, bus: str) -> Frames:
    message, count = _database().get_message_by_name(name), len(time_us)
    data = np.zeros((count, 8), np.uint8)
    for signal in map(message.get_signal_by_name, values):
        scaled = (np.broadcast_to(values[signal.name], count) - signal.offset) / signal.scale
        lowest = -(2 ** (signal.length - 1)) if signal.is_signed else 0
        raw = np.rint(scaled).astype(np.int64).clip(lowest, lowest + 2**signal.length - 1)
        bits = (raw & (2**signal.length - 1)).astype(np.uint64)
        if signal.byte_order == "little_endian":
            word = (bits << np.uint64(signal.start)).astype("<u8")
        else:  # the DBC names the top bit, and numbers each byte's bits from its lowest
            from_top = signal.start // 8 * 8 + 7 - signal.start % 8
            word = (bits << np.uint64(64 - from_top - signal.length)).astype(">u8")
        data |= word.view(np.uint8).reshape(count, 8)
    can_id = message.frame_id | (EXTENDED if message.is_extended_frame else 0)
    return Frames(
        buses=(bus,),
        time_us=time_us,
        bus=np.zeros(count, np.uint8),
        can_id=np.full(count, can_id, np.uint32),
        flags=np.zeros(count, np.uint8),
        length=np.full(count, message.length, np.uint8),
        data=data,
    )


def _messages(vehicle: Vehicle) -> Iterator[tuple[str, NDArray[np.int64], Values]]:
    """The car's own messages stop with the engine. The receiver's go on."""
    ticks = np.flatnonzero(vehicle.states.running)

    def every(period_s: float, phase_s: float = 0) -> Any:
        period, phase = (round(s * 1e6 / TICK_US) for s in (period_s, phase_s))
        return vehicle.states.take(ticks[ticks % period == phase])

    now = every(0.1)
    yield "MOTION", now.time_us, {
        "VehicleSpeed": now.speed_kmh,
        "Acceleration": now.acceleration_ms2,
        "YawRate": now.yaw_rate_dps,
        "BrakePressed": (now.acceleration_ms2 < -0.5) | (now.speed_kmh == 0),
        "Counter": np.arange(len(now.time_us)) % 16,
    }  # fmt: skip
    now = every(0.2)
    yield "ENGINE", now.time_us, {
        "EngineSpeed": now.engine_rpm,
        "FuelRate": now.fuel_rate_lph,
        "Throttle": now.throttle_pct,
        "Gear": now.gear,
    }  # fmt: skip
    now = every(1)
    yield "STATUS", now.time_us, {"Page": 0, "Odometer": now.odometer_km}
    now = every(1, 0.5)
    yield "STATUS", now.time_us, {
        "Page": 1,
        "CoolantTemperature": now.coolant_c,
        "SupplyVoltage": 13.8 + now.engine_rpm / 6000,
    }  # fmt: skip
    fix = fixes(vehicle)
    yield "GNSS_POSITION", fix.time_us, {
        "PositionValid": fix.valid,
        "Latitude": fix.values[names.LATITUDE],
        "Longitude": fix.values[names.LONGITUDE],
        "Satellites": fix.values[names.SATELLITES],
    }  # fmt: skip
    yield "GNSS_COURSE", fix.time_us, {
        "GnssSpeed": fix.values[names.SPEED],
        "Heading": fix.values[names.HEADING],
        "Altitude": fix.values[names.ALTITUDE],
    }  # fmt: skip
    now = every(30)
    for part, signal in enumerate(("VinStart", "VinMiddle", "VinEnd")):
        letters = int.from_bytes(vehicle.vin[6 * part :][:6].encode())
        yield "VIN", now.time_us, {"VinPart": part, signal: letters}


@cache
def _database() -> Any:
    with lean_imports():
        import cantools.database

    return cantools.database.load_file(DBC_PATH)
