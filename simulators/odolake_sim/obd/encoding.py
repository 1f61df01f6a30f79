"""Values to the data bytes of service 01, written apart from the decoder's table to check it."""

from collections.abc import Callable

from odolake_sim.obd.state import EngineState

_AIR_G_PER_L = 14.7 * 745  # that a litre of petrol burns with


def _number(value: float, size: int = 1) -> bytes:
    return min(max(round(value), 0), 256**size - 1).to_bytes(size)


def _percent(value: float) -> bytes:
    return _number(value * 255 / 100)


def _celsius(value: float) -> bytes:
    return _number(value + 40)


def _monitor_status(state: EngineState) -> bytes:
    lamp = 0x80 if state.codes else 0
    # A petrol engine whose self-tests are all complete, but for the evaporative system's.
    return bytes([lamp | min(len(state.codes), 0x7F), 0x07, 0x65, 0x04])


ENCODERS: dict[int, Callable[[EngineState], bytes]] = {
    0x01: _monitor_status,
    0x04: lambda state: _percent(state.load_pct),
    0x05: lambda state: _celsius(state.coolant_c),
    0x0B: lambda state: _number(25 + 0.75 * state.load_pct),
    0x0C: lambda state: _number(state.engine_rpm * 4, 2),
    0x0D: lambda state: _number(state.speed_kmh),
    0x0E: lambda state: _number((8 + state.engine_rpm / 200 + 64) * 2),
    0x0F: lambda state: _celsius(state.ambient_c + 9),
    0x10: lambda state: _number(state.fuel_rate_lph * _AIR_G_PER_L / 3600 * 100, 2),
    0x11: lambda state: _percent(state.throttle_pct),
    0x1C: lambda state: b"\x06",
    0x1F: lambda state: _number(int(state.run_time_s or 0), 2),
    0x2F: lambda state: _percent(state.fuel_level_pct),
    0x33: lambda state: _number(101),
    0x42: lambda state: _number(state.voltage_v * 1000, 2),
    0x46: lambda state: _celsius(state.ambient_c),
    0x5B: lambda state: _percent(state.battery_pct),
    0x5C: lambda state: _celsius(state.coolant_c + 6),
    0x5E: lambda state: _number(state.fuel_rate_lph * 20, 2),
    0x62: lambda state: _number(state.load_pct + 125),
    0xA6: lambda state: _number(state.odometer_km * 10, 4),
}


def support_bitmap(base: int, pids: frozenset[int]) -> bytes | None:
    """Which of the 32 PIDs after `base` exist. The last bit says that more follow."""
    if base and not any(pid > base for pid in pids):
        return None
    bits = sum(1 << (base + 32 - pid) for pid in pids if base < pid < base + 32)
    return (bits | any(pid > base + 32 for pid in pids)).to_bytes(4)


def code_bytes(code: str) -> bytes:
    return ("PCBU".index(code[0]) << 14 | int(code[1:], 16)).to_bytes(2)
