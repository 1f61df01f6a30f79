"""A car with no DBC: the agent's own OBD-II client polls it through a simulated ELM327."""

from collections.abc import Iterator

from odolake_sim.obd.ecu import Ecu, EngineState
from odolake_sim.obd.elm import Elm327
from odolake_sim.obd.elm_bus import VehicleBus
from odolake_sim.obd.simulated_time import record
from odolake_sim.vehicle.life import TICK_US, States, Vehicle
from odolake_wire.frames import Frames
from odolake_wire.obd_config import Obd

_DATA_BYTES = {0x05: 1, 0x0C: 2, 0x0D: 1, 0x5E: 2, 0xA6: 4}  # PIDs that hold one value each
_SETTINGS = Obd(every_s={"0C": 1, "0D": 1})


def elm_frames(vehicle: Vehicle, code: str) -> Frames:
    """The ECU's replies. The code is set on every trip but the first and the last."""
    runs = vehicle.states.engine_runs()
    return Frames.concat(
        [
            _polled(run, vehicle.vin, (code,) if 0 < number < len(runs) - 1 else ())
            for number, run in enumerate(runs)
        ]
    )


def obd_value_count(frames: Frames) -> int:
    """Counted from the bytes, without the decoder."""
    count = 0
    for service, *rest in _replies(frames):
        if service == 0x41:
            while rest:
                count, rest = count + 1, rest[1 + _DATA_BYTES[rest[0]] :]
        elif service == 0x42:  # a freeze frame's code, or one of its values
            count += 1
        elif service in (0x43, 0x47, 0x4A):  # the number of codes, and each code
            count += 1 + rest[0]
    return count


def _polled(run: States, vin: str, codes: tuple[str, ...]) -> Frames:
    def state(time_s: float) -> EngineState:
        tick = min(round(time_s * 1e6 / TICK_US), len(run.time_us) - 1)
        return EngineState(
            speed_kmh=float(run.speed_kmh[tick]),
            engine_rpm=float(run.engine_rpm[tick]),
            odometer_km=float(run.odometer_km[tick]),
            fuel_rate_lph=float(run.fuel_rate_lph[tick]),
            coolant_c=float(run.coolant_c[tick]),
            codes=codes,
        )

    bus = VehicleBus([Ecu(state, vin=vin, pids=frozenset(_DATA_BYTES))], transmissions=None)
    duration_s = len(run.time_us) * TICK_US / 1e6
    return record(Elm327(bus), duration_s, _SETTINGS, int(run.time_us[0])).frames


def _replies(frames: Frames) -> Iterator[bytes]:
    """ISO-TP, from one ECU that loses nothing."""
    reply, length = b"", 0
    for data in (frame.data for frame in frames.rows()):
        match data[0] >> 4:
            case 0:
                reply, length = data[1:], data[0]
            case 1:
                reply, length = data[2:], data[1]
            case _:
                reply += data[1:]
        if len(reply) >= length:
            yield reply[:length]
