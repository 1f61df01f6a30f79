"""The demo's two tenants and their vehicles, with what each should leave in the lake."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from odolake_sim.demo.elm_car import elm_frames, obd_value_count
from odolake_sim.demo.j1939_truck import j1939_frames, j1939_value_count
from odolake_sim.vehicle import Trip, can_frames, simulate
from odolake_sim.vehicle.bus import RECEIVER_MESSAGES, in_order
from odolake_sim.vehicle.life import DAY_US
from odolake_wire.frames import Frames
from odolake_wire.location import Location

CITY, HAULAGE = "city", "haulage"
TENANTS: dict[str, Location] = {CITY: "coarse", HAULAGE: "exact"}
_LEAN_MIXTURE = "P0171"
_OIL_PRESSURE_LOW = (100, 1)  # SPN and FMI


@dataclass(frozen=True)
class Member:
    tenant: str
    device: str
    kind: Literal["CAN", "ELM327", "J1939"]
    days: int  # up to yesterday
    trips_a_day: int


# Ten of the city's cars reach the centre on the last day, which is as few as a partner may see.
FLEET = (
    Member(CITY, "elm-car", "ELM327", 2, 2),
    Member(CITY, "car-1", "CAN", 7, 1),
    Member(CITY, "car-2", "CAN", 3, 2),
    *(Member(CITY, f"car-{number}", "CAN", 1, 2) for number in range(3, 10)),
    Member(HAULAGE, "truck", "J1939", 1, 2),
    Member(HAULAGE, "van", "CAN", 3, 2),
)


@dataclass(frozen=True)
class Truth:
    member: Member
    trips: tuple[Trip, ...]
    faults: frozenset[str]
    frames: int
    values: int  # that belong in the lake: none that the tenant's policy withholds


def drive_fleet(seed: int, today_us: int) -> Iterator[tuple[Truth, Frames]]:
    for number, member in enumerate(FLEET):
        start_us = today_us - member.days * DAY_US
        vehicle = simulate(
            seed * len(FLEET) + number, start_us, member.days, member.trips_a_day, parked_s=15
        )
        location, faults = TENANTS[member.tenant], set()
        if member.kind == "J1939":
            frames = j1939_frames(vehicle, _OIL_PRESSURE_LOW)
            values = j1939_value_count(frames)
            faults.add("SPN{}_FMI{}".format(*_OIL_PRESSURE_LOW))
        elif member.kind == "ELM327":
            replies = elm_frames(vehicle, _LEAN_MIXTURE)
            receiver = can_frames(vehicle, messages=RECEIVER_MESSAGES)
            frames = in_order([replies, receiver.frames])
            values = obd_value_count(replies) + receiver.storable(location).total()
            faults.add(_LEAN_MIXTURE)
        else:
            emitted = can_frames(vehicle)
            frames, values = emitted.frames, emitted.storable(location).total()
        yield Truth(member, vehicle.trips, frozenset(faults), len(frames), values), frames
