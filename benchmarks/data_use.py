"""Mobile data for each vehicle-month under typical profiles. It counts bytes and times nothing.

Recordings go through the real recorder on a simulated clock. Each spooled batch is sealed, and its
acknowledgement too. MQTT, TLS, TCP and IP are added by their header sizes, with nothing resent.
"""

import math
import tempfile
import tomllib
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks import recordings
from odolake_agent.clock import Clock
from odolake_agent.counters import Counters
from odolake_agent.profile.keeper import Keeper
from odolake_agent.recorder import Recorder
from odolake_agent.spool.spool import Spool
from odolake_collector.fleet.devices import set_device
from odolake_collector.fleet.tenants import add_tenant
from odolake_collector.home import Config, Home
from odolake_collector.profiles.resolve import resolve
from odolake_dbc.dbc_file import DbcFile
from odolake_sim.obd.ecu import EngineState
from odolake_sim.vehicle import DBC_PATH, can_frames, gnss_samples, simulate
from odolake_wire.broker import KEEPALIVE_S
from odolake_wire.frames import Frames
from odolake_wire.messages import Acknowledgement, Delivery, ProfileOffer, Receipt, Verdict
from odolake_wire.obd_config import Obd
from odolake_wire.profile import Profile
from odolake_wire.samples import Samples
from odolake_wire.seal import Kind, seal
from odolake_wire.settings import convert_settings
from odolake_wire.topics import up_topic
from tests.agent.obd.bench import Bench, car
from tests.agent.standin import ADDRESS, KEY, START_US, FakeSystem, agent_config

DRIVEN_HOURS, MONTH_HOURS = 60, 720
MINUTES = 10  # of the simulated car
SAMPLED = """
resolution_ms = 1
can = [{every_s = 1, on_change = true}]
trigger = [{name = "braking", on = "harsh_braking"}, {name = "fault", on = "fault"}]
"""
PROFILES = {
    "no profile": "",
    "times to 1 ms": "resolution_ms = 1",
    "10 a second": "resolution_ms = 1\ncan = [{every_s = 0.1}]",
    "1 a second on change, with triggers": SAMPLED,
}
_TLS_BYTES, _PACKET_BYTES, _SEGMENT_BYTES = 22, 52, 1400


def give_profile(spool_path, text, dbc=None):
    """As if it had been pushed to a device with that DBC."""
    profile = convert_settings(tomllib.loads(text), Profile, "the profile")
    with tempfile.TemporaryDirectory() as name:
        home = Home(Path(name), Config())
        add_tenant(home, "acme", "coarse")
        tenant = home.vault.tenant("acme")
        set_device(home, tenant, "van", [DbcFile.read(str(dbc))] if dbc else [], ())
        content = resolve(home.vault, tenant, home.vault.device("acme", "van"), profile)
    with closing(Spool(spool_path, None, Counters())) as spool:
        keeper = Keeper(spool, Counters(), lambda _: None)
        keeper.offer(ProfileOffer(1, 0, content))
        keeper.adopt()


def carried(size):
    """An MQTT packet, with a TCP acknowledgement for every second segment."""
    segments = math.ceil((size + _TLS_BYTES) / _SEGMENT_BYTES)
    return size + _TLS_BYTES + _PACKET_BYTES * (segments + math.ceil(segments / 2))


def published(kind, message):
    return carried(
        7 + len(up_topic(ADDRESS, 5)) + len(seal(ADDRESS, 1, KEY, kind, message.encode()))
    )


def bytes_an_hour(frames, samples, text="", dbc=None, seconds=None):
    """With no frames and no samples, the vehicle is parked for `seconds`."""
    frames, samples = (
        each.shifted(-int(each.time_us.min())) if len(each) else each for each in (frames, samples)
    )
    seconds = seconds or math.ceil(np.append(frames.time_us, samples.time_us).max() / 1e6)
    system, counters = FakeSystem(), Counters()
    system.synchronize()
    with tempfile.TemporaryDirectory() as name:
        give_profile(path := Path(name, "spool.db"), text, dbc)
        spool = Spool(path, None, counters)
        recorder, began_us = Recorder(agent_config(), Clock(system), spool, counters), system.now_us
        recorder.capture.set_parked(not len(frames) + len(samples))
        for second in range(seconds):
            recorder.capture.add_frames(
                frames.take(frames.time_us // 10**6 == second).shifted(began_us)
            )
            if len(fix := samples.take(samples.time_us // 10**6 == second)):
                recorder.capture.note_activity()
                recorder.capture.add_samples(fix.shifted(began_us))
            system.now_us += 10**6
            recorder.step(flush=second == seconds - 1)
        entries = [spool.get(key) for key, _ in spool.ready(10**6)]
        spool.close()
    totals = counters.totals()
    assert sum(each.frames for each in entries) + totals["frames_filtered"] == len(frames)
    assert not totals["profile_errors"]
    size = 0
    for each in entries:
        delivery = Delivery(
            *each.key, each.packed, each.offset_us, False, 2**30, 1, recorder.keeper.report
        )
        receipt = Receipt(*each.key, Verdict.STORED, 2**30)
        size += published(Kind.BATCH, delivery) + carried(4)
        size += published(Kind.ACKNOWLEDGEMENT, Acknowledgement((receipt,)))
    return size * 3600 / seconds


def main() -> None:
    vehicle, no_frames, no_samples = simulate(1, START_US), Frames.of(), Samples.of()
    fixes, bus = gnss_samples(vehicle), can_frames(vehicle).frames
    fixes = fixes.take(fixes.time_us < fixes.time_us[0] + MINUTES * 60e6)
    bus = bus.take(bus.time_us < bus.time_us[0] + MINUTES * 60e6)

    def polled(settings):
        """The simulated engine's values follow the simulated drive."""
        states = vehicle.states

        def state_at(time_s):
            row = states.time_us.searchsorted(states.time_us[0] + time_s * 1e6)
            speed_kmh = float(states.speed_kmh[row])
            return EngineState(speed_kmh=speed_kmh, engine_rpm=800 + 25 * speed_kmh, coolant_c=90)

        return Bench(elm=car(state_at)).record(MINUTES * 60, settings).frames

    cases = [
        ("GNSS, simulated", no_frames, fixes, "", None),
        ("GNSS every 5 s, simulated", no_frames, fixes, "gnss_every_s = 5", None),
        ("OBD-II and GNSS, simulated", polled(Obd()), fixes, "", None),
    ]
    buses = [("simulated car", bus, no_samples, DBC_PATH)]
    for each in (recordings.SPARSE, recordings.DENSE):
        if each.log.exists():
            buses.append((f"{each.name} recording", each.once(), no_samples, each.dbc))
    for name, frames, samples, dbc in buses:
        cases += [(f"{name}, {how}", frames, samples, text, dbc) for how, text in PROFILES.items()]
    pings = 2 * carried(2) * 3600 / KEEPALIVE_S
    parked = bytes_an_hour(no_frames, no_samples, seconds=6 * 3600) + pings
    print(f"MB a vehicle-month, both ways, for {DRIVEN_HOURS} hours driven")
    print(
        f"  more, if it stays on while parked: {parked * (MONTH_HOURS - DRIVEN_HOURS) / 1e6:,.0f}"
    )
    for name, *case in cases:
        print(f"  {name}: {bytes_an_hour(*case) * DRIVEN_HOURS / 1e6:,.0f}", flush=True)


if __name__ == "__main__":
    main()
