"""Parked means silent. All of it is in simulated time, and judged by what reaches the bus."""

import itertools
from dataclasses import replace

import pytest

from odolake_agent.obd.exchange import LinkError
from odolake_agent.sources.obd import ObdSource
from odolake_sim.obd.ecu import PARKED, VIN, Ecu
from odolake_sim.obd.faults import Fault
from odolake_sim.obd.simulated_time import Recording, SimulatedClock, record, simulated_link
from odolake_wire.agent_config import CanBus
from odolake_wire.obd_config import MakerRequest, Obd
from tests.agent.obd.bench import CRUISING, Bench, car, sent_s, times_s

OFF_S = 8
NIGHT_S = 8 * 3600
ELECTRIC = replace(CRUISING, engine_rpm=0, codes=())
CHARGING = replace(PARKED, awake=True, voltage_v=CRUISING.voltage_v)
FEW = Obd(pids=(0x0D,), every_s={"0D": 1, "0C": 5})


def day(off, on_again_s, on=CRUISING):
    """On, then `off` from OFF_S, then on again."""

    def state(time_s):
        if OFF_S <= time_s < on_again_s:
            return off(time_s) if callable(off) else off
        return on

    return state


def wakes_within_10_s(recording, at_s):
    return any(at_s <= time_s < at_s + 10 for time_s in times_s(recording.frames))


def probes(times):
    return sum(later - earlier > 20 for earlier, later in itertools.pairwise([-99, *times]))


@pytest.mark.parametrize(("protocol", "night_s"), [(3, 1800), (6, NIGHT_S)])
def test_a_night_parked(protocol, night_s):
    def sagging(time_s):
        return replace(PARKED, voltage_v=12.8 - 0.5 * time_s / night_s + 0.1 * (time_s // 7 % 3))

    elm = car(day(sagging, night_s), protocol=protocol)
    recording = record(elm, night_s + 12)
    assert sent_s(elm, 0, OFF_S)
    assert sent_s(elm, OFF_S + 60, night_s) == []  # on K-line, the adapter's keep-alives too
    assert wakes_within_10_s(recording, night_s)
    assert [parked for _, parked in recording.parked] == [False, True, False]
    assert [vin for _, vin in recording.vins] == [VIN, VIN]
    first_frame_us = min(t for t in recording.frames.time_us if t > night_s * 1e6)
    assert recording.vins[1][0] <= first_frame_us


def test_a_night_charging():
    # The hardest case: 12 V never changes, the ECUs keep answering and the bus never sleeps.
    state = day(CHARGING, NIGHT_S, on=ELECTRIC)

    def traffic(time_s):
        ids = [0x540, 0x0B4, 0x0C1, 0x130] if state(time_s).running else [0x540]
        return [(can_id, bytes(8)) for can_id in ids]

    elm = car(state, traffic=traffic, tick_s=1)
    recording = record(elm, NIGHT_S + 12)
    assert sent_s(elm, OFF_S + 60, NIGHT_S) == []
    assert wakes_within_10_s(recording, NIGHT_S)


@pytest.mark.parametrize("captured", [[], [CanBus(channel="can0")]])
def test_gnss_motion_alone_wakes_it_even_beside_a_bus_that_never_sleeps(captured):
    elm = car(day(CHARGING, 600, on=ELECTRIC), faults=[Fault.NO_VOLTAGE, Fault.NO_MONITOR])
    activity, motion = (lambda t: t if captured else None), (lambda t: int(t) if t > 602 else None)
    recording = Bench(elm=elm).record(612, FEW, activity, motion, captured)
    assert sent_s(elm, OFF_S + 60, 600) == []
    assert wakes_within_10_s(recording, 600)


def test_a_captured_bus_that_never_sleeps_is_no_cue_but_one_that_wakes_is():
    def activity(time_s):
        return 1000 if 1000 < time_s < 1200 else time_s

    elm = car(day(CHARGING, 1200, on=ELECTRIC))
    recording = Bench(elm=elm).record(1212, FEW, activity, captured=[CanBus(channel="can0")])
    assert sent_s(elm, OFF_S + 60, 1200) == []
    assert wakes_within_10_s(recording, 1200)


@pytest.mark.parametrize(
    "standing", [replace(ELECTRIC, speed_kmh=0), replace(CRUISING, speed_kmh=0)]
)
def test_standing_at_a_light_is_not_parked(standing):
    recording = record(car(standing), 150, FEW)
    assert [parked for _, parked in recording.parked] == [False]
    assert max(b - a for a, b in itertools.pairwise(times_s(recording.frames))) < 2


def test_zero_rpm_never_stops_it_even_without_a_run_time():
    ecu = Ecu(lambda time_s: ELECTRIC, pids=frozenset({0x0C, 0x0D}))
    assert times_s(record(car(ecus=[ecu]), 150, FEW).frames)[-1] > 148


def test_a_cue_buys_one_bounded_probe_and_the_probes_own_echo_buys_none():
    def traffic(time_s):  # a door opens at 300 s, and each request keeps the bus up for a minute
        awake = 300 <= time_s < 305 or time_s - elm.bus.transmissions[-1].time_s < 60
        return [(0x540, bytes(8))] if awake else []

    elm = car(day(PARKED, 9999), traffic=traffic, tick_s=0.5)
    recording = record(elm, 1500, FEW)
    after = sent_s(elm, OFF_S + 60)
    assert after[0] > 300 and after[-1] < 315 and len(after) <= 6
    assert [parked for _, parked in recording.parked] == [False, True]


def test_a_cue_that_chatters_is_soon_ignored_and_the_others_still_wake_it():
    def pulsing(time_s):
        return replace(PARKED, voltage_v=12.6 + time_s // 45 % 2)

    state = day(pulsing, 4 * 3600)
    elm = car(state, traffic=lambda t: [(0x0B4, bytes(8))] if state(t).running else [], tick_s=1)
    recording = record(elm, 4 * 3600 + 12, FEW)
    assert probes(sent_s(elm, OFF_S + 60, 4 * 3600)) <= 15  # of 320 steps
    assert probes(sent_s(elm, 2 * 3600, 4 * 3600)) <= 1
    assert wakes_within_10_s(recording, 4 * 3600)


def test_started_in_a_parked_car_it_probes_once():
    elm = car(lambda time_s: PARKED if time_s < 600 else CRUISING)
    recording = record(elm, 612, FEW)
    assert sent_s(elm, 60, 600) == []
    assert [parked for _, parked in recording.parked] == [True, False]
    assert wakes_within_10_s(recording, 600)


def test_an_adapter_that_keeps_dropping_out_buys_few_probes():
    elm, clock, source = car(PARKED), SimulatedClock(end_s=3600), ObdSource(Obd())
    recording = Recording(clock.now_us)
    while clock.time_s < clock.end_s:
        link = simulated_link(elm, clock)

        def listen(seconds, listen=link.listen, until_s=clock.time_s + 30):
            if clock.time_s > until_s:
                raise LinkError("unplugged")
            return listen(seconds)

        link.listen = listen
        try:
            source.read(link, recording, clock)
        except LinkError:
            recording.count("dropped")
    assert recording.counts["dropped"] > 100
    assert recording.counts["obd_probes"] <= 14


def test_probe_every_s_serves_a_vehicle_that_gives_no_cue():
    elm = car(day(PARKED, 200), faults=[Fault.NO_VOLTAGE])
    assert times_s(record(elm, 270, Obd(probe_every_s=60)).frames)[-1] > 265


def test_an_ev_that_only_answers_its_makers_requests():
    battery = Ecu(day(CHARGING, 9999), 0x7E4, 0x7EC, pids=frozenset(), dids={0x101: lambda _: b"d"})
    elm = car(ecus=[battery])
    settings = Obd(requests=(MakerRequest(ecu=0x7E4, did=0x101),))
    recording = Bench(elm=elm).record(900, settings, motion=lambda t: min(t, 200))
    assert 195 < recording.frames.time_us[-1] / 1e6 < 260  # polled for as long as it moved
    assert sent_s(elm, 260) == []
