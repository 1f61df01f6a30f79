"""A simulated J1939 truck. Its bytes are packed here by hand, and not through odolake's FMS DBC,
so that each can check the other."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass

from odolake_wire.errors import OdolakeError
from odolake_wire.frames import EXTENDED, Frame, Frames

ENGINE, CLUSTER, NAVIGATION = 0x00, 0x17, 0x1C  # the senders' addresses
MAX_FAULTS = 30  # so that a DM1 ends within its second
_SECOND_US = 1_000_000
_PACKET_GAP_US = 50_000
_UNUSED = b"\xff"


@dataclass(frozen=True)
class TruckState:
    """A value of None is sent as "not available"."""

    speed_kmh: float | None = 0
    engine_speed_rpm: float | None = 600
    odometer_km: float | None = 250_000
    fuel_rate_lph: float | None = 2.5
    fuel_level_percent: float | None = 80
    coolant_celsius: float | None = 85
    latitude: float | None = None
    longitude: float | None = None
    heading_deg: float | None = None
    altitude_m: float | None = None
    faults: tuple[tuple[int, int], ...] = ()  # SPN and FMI; change them only on a whole second
    vin: str = "ZZZ0DLAKETRUCK001"

    def __post_init__(self) -> None:
        valid = all(0 < spn < 2**19 and 0 <= fmi < 32 for spn, fmi in self.faults)
        if not valid or len(self.faults) > MAX_FAULTS:
            raise OdolakeError(
                f"give up to {MAX_FAULTS} faults, with an SPN of 1 to 524287 and an FMI of 0 to 31"
            )
        if not (self.vin.isascii() and self.vin.isalnum() and len(self.vin) == 17):
            raise OdolakeError("a VIN is 17 letters and digits")


def truck_frames(state: TruckState, start_us: int, end_us: int, bus: str = "can0") -> Frames:
    """What the truck sends from `start_us` until just before `end_us`. Each frame has its place on
    the clock, so spans that meet give one unbroken stream, transfers included."""
    frames = [
        Frame(time_us, bus, can_id, data)
        for period_us, phase_us, can_id, data in _schedule(state)
        for time_us in range(start_us + (phase_us - start_us) % period_us, end_us, period_us)
    ]
    return Frames.of(sorted(frames))


def _schedule(state: TruckState) -> Iterator[tuple[int, int, int, bytes]]:
    """The period, phase, id and data of each frame."""
    engine_speed = _number(state.engine_speed_rpm, 2, 0.125)
    speed = _number(state.speed_kmh, 2, 1 / 256)
    latitude, longitude = (_number(x, 4, 1e-7, -210) for x in (state.latitude, state.longitude))
    heading = _number(state.heading_deg, 2, 1 / 128)
    altitude = _number(state.altitude_m, 2, 0.125, -2500)
    messages = [
        (20_000, _id(3, 61444, ENGINE), _UNUSED * 3 + engine_speed),
        (100_000, _id(6, 65265, ENGINE), _UNUSED + speed),
        (100_000, _id(6, 65266, ENGINE), _number(state.fuel_rate_lph, 2, 0.05)),
        (_SECOND_US, _id(6, 65262, ENGINE), _number(state.coolant_celsius, 1, 1, -40)),
        (_SECOND_US, _id(6, 65217, CLUSTER), _number(state.odometer_km, 4, 0.005)),
        (_SECOND_US, _id(6, 65276, CLUSTER), _UNUSED + _number(state.fuel_level_percent, 1, 0.4)),
        (_SECOND_US, _id(6, 65267, NAVIGATION), latitude + longitude),
        (_SECOND_US, _id(6, 65256, NAVIGATION), heading + _UNUSED * 4 + altitude),
    ]
    for turn, (period_us, can_id, data) in enumerate(messages):
        yield period_us, 1000 * turn, can_id, data.ljust(8, _UNUSED)
    for period_us, phase_us, pgn, sender, payload in (
        (_SECOND_US, 10_000, 65226, ENGINE, _dm1(state.faults)),
        (10 * _SECOND_US, 11_000, 65260, CLUSTER, state.vin.encode() + b"*"),
    ):
        for turn, (can_id, data) in enumerate(_broadcast(pgn, sender, payload)):
            yield period_us, phase_us + turn * _PACKET_GAP_US, can_id, data.ljust(8, _UNUSED)


def _dm1(faults: tuple[tuple[int, int], ...]) -> bytes:
    amber_lamp, once = 0x04, 1
    listed = b"".join(
        struct.pack("<HBB", spn & 0xFFFF, spn >> 16 << 5 | fmi, once) for spn, fmi in faults
    )
    return bytes([amber_lamp if faults else 0]) + _UNUSED + (listed or bytes(4))


def _broadcast(pgn: int, sender: int, payload: bytes) -> Iterator[tuple[int, bytes]]:
    if len(payload) <= 8:
        yield _id(6, pgn, sender), payload
        return
    packets = [payload[start : start + 7] for start in range(0, len(payload), 7)]
    announcement = struct.pack("<BHBB", 32, len(payload), len(packets), 0xFF)
    yield _id(7, 0xECFF, sender), announcement + pgn.to_bytes(3, "little")
    for number, packet in enumerate(packets, 1):
        yield _id(7, 0xEBFF, sender), bytes([number]) + packet


def _id(priority: int, pgn: int, sender: int) -> int:
    return EXTENDED | priority << 26 | pgn << 8 | sender


def _number(value: float | None, size: int, step: float, zero: float = 0) -> bytes:
    if value is None:
        return _UNUSED * size
    steps = (value - zero) / step
    if not 0 <= steps <= (0xFB << 8 * (size - 1)) - 1:
        return _UNUSED * (size - 1) + b"\xfe"  # "error", as a sensor out of its range reports
    return round(steps).to_bytes(size, "little")
