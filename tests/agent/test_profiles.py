"""Filters and triggers, resolved by the real collector code, on a clock that is moved by hand."""

import random
import tomllib
from collections import Counter

import msgspec
import pytest

from odolake_agent.profile import lookback
from odolake_agent.profile.selector import Selector
from odolake_agent.sources.obd import ObdSource
from odolake_agent.spool.entry import Priority
from odolake_agent.spool.place import spool_path
from odolake_agent.status import read_status
from odolake_collector.fleet.devices import set_device
from odolake_collector.profiles.resolve import resolve
from odolake_dbc.dbc_file import DbcFile
from odolake_sim.obd.serve import serve_tcp
from odolake_sim.obd.simulated_time import Recording
from odolake_sim.vehicle import DBC_PATH
from odolake_wire.agent_config import Budget, CanBus
from odolake_wire.batch import Batch
from odolake_wire.frames import CONTEXT, EXTENDED, FD, Frame, Frames
from odolake_wire.messages import ProfileOffer
from odolake_wire.names import GNSS, HEALTH, TRIGGER
from odolake_wire.obd_config import Obd
from odolake_wire.profile import ObdChoice, Profile, Resolved
from odolake_wire.settings import convert_settings
from tests.agent.gateway import Gateway, S
from tests.agent.obd.bench import Bench, car, times_s
from tests.agent.replays import rows_of, run
from tests.agent.standin import START_US, agent_config, synchronized, write_config
from tests.collector.harness import Fleet
from tests.parts import wait_until

MOTION, ENGINE, STATUS, PLACE = 0x100, 0x200, 0x300, 0x400  # of the simulated car
DROP = "can = [{keep = false}]\n"
BEGAN_US = START_US + 20 * S


@pytest.fixture(scope="module")
def content_of(tmp_path_factory):
    fleet = Fleet.at(tmp_path_factory.mktemp("fleet"), devices=())
    set_device(fleet.home, fleet.tenant, "van-one", [DbcFile.read(str(DBC_PATH))], ())

    def content_of(text):
        profile = convert_settings(tomllib.loads(text), Profile, "test")
        return resolve(fleet.home.vault, fleet.tenant, fleet.device(), profile)

    return content_of


class Steered(Gateway):
    def __init__(self, folder, content=None, boot="first"):
        super().__init__(folder, synchronized(boot))
        if content:
            self.push(1, content)

    def push(self, version, content):
        self.recorder.keeper.offer(ProfileOffer(version, 0, content))
        self.recorder.step()

    def play(self, rows):
        """Each is (seconds from now, id, data)."""
        began_us = self.system.now_us
        frames = Frames.of(Frame(round(t * S), "can0", i, data) for t, i, data in sorted(rows))
        for second in range(int(max(rows)[0]) + 1):
            self.sink.add_frames(frames.take(frames.time_us // S == second).shifted(began_us))
            self.run(1)
        self.recorder.step(flush=True)

    def kept(self, priority=None):
        batches = [batch for entry, batch in self.ready() if priority in (None, entry.priority)]
        rows = [row for batch in batches for row in batch.frames.rows() if not row.flags & CONTEXT]
        return sorted(((row.time_us - BEGAN_US) / S, row.can_id, row.data) for row in rows)

    def fired(self):
        return [((row.time_us - BEGAN_US) / S, row.name.signal) for row in self.samples(TRIGGER)]

    def health(self):
        counts = Counter()
        for row in self.samples(HEALTH):
            counts[row.name.signal] += int(row.value)
        return counts


def motion(speed_kmh, seconds=60):
    """Ten frames a second."""
    times = [n / 10 for n in range(seconds * 10)]
    return [(t, MOTION, round(speed_kmh(t) * 100).to_bytes(8, "little")) for t in times]


@pytest.mark.parametrize("size", [3, 70, 2000])
def test_thinning_equals_a_plain_loop_however_the_batches_are_cut(content_of, size):
    rng = random.Random(size)
    rules = {1: (0.5, False), 2: (0, True), 3: (0.3, True), STATUS: (1, False), 5: (0, False)}
    text = "".join(
        f"[[can]]\nids = [{can_id}]\nevery_s = {every_s}\non_change = {str(change).lower()}\n"
        for can_id, (every_s, change) in rules.items()
    )
    resolved = msgspec.msgpack.decode(content_of(text + "[[can]]\nkeep = false"), type=Resolved)
    rows, expected, last = [], [], {}
    for time_us in sorted(rng.sample(range(30 * S), 2000)):
        data = bytes([rng.random() < 0.2]) + rng.choice([b"", *[b"\0"] * 9, bytes(10) + b"\1"])
        can_id, bus = rng.choice([*rules, 6]), rng.choice(["can0", "can1"])
        rows.append(row := Frame(time_us, bus, can_id, data, FD))
        if can_id in rules:
            slot_us, change = round(rules[can_id][0] * S), rules[can_id][1]
            old = last.get(key := (bus, can_id, data[0] if can_id == STATUS else 0))
            if old and slot_us and old.time_us // slot_us == time_us // slot_us:
                continue
            last[key] = row
            same = old and old.data == data and old.time_us // (5 * S) == time_us // (5 * S)
            expected += [] if change and same else [row]
    selector, kept, filtered = Selector(1, resolved, {}), [], 0
    for at in range(0, len(rows), size):
        selection = selector.select(Batch(Frames.of(rows[at : at + size])), rows[at].time_us)
        kept += [row for _, batch in selection.batches for row in batch.frames.rows()]
        filtered += selection.counts["frames_filtered"]
    assert (kept, filtered) == (expected, len(rows) - len(expected))


def test_no_profile_drops_faults_and_they_go_first_with_positions(tmp_path, content_of):
    text = "[[can]]\nids = [0x100, 0x400]\npgns = [0xF004]\n[[can]]\nkeep = false"
    gateway = Steered(tmp_path, content_of("resolution_ms = 10\n" + text))
    urgent = [PLACE, 0x7E8, EXTENDED | 0x18FECA00, EXTENDED | 0x1CEBFF00]
    bulk = [MOTION, EXTENDED | 0x0CF00417]
    gateway.play([(0.016, can_id, bytes(8)) for can_id in [*urgent, *bulk, ENGINE]])
    assert gateway.kept(Priority.URGENT) == [(0.016, can_id, bytes(8)) for can_id in urgent]
    assert gateway.kept(Priority.BULK) == [(0.01, can_id, bytes(8)) for can_id in bulk]
    classes = {(entry.stream, entry.priority) for entry, _ in gateway.ready()}
    assert len(classes) == len(dict(classes))


def test_fixes_are_thinned_whole(tmp_path, content_of):
    gateway = Steered(tmp_path, content_of("gnss_every_s = 4"))
    gateway.run(20, gateway.fix)
    gateway.recorder.step(flush=True)
    times = Counter((row.time_us - BEGAN_US) // S for row in gateway.samples(GNSS))
    assert times == dict.fromkeys(range(0, 20, 4), 7)
    assert gateway.health()["samples_filtered"] == 15 * 7


def test_a_trigger_brings_back_the_full_bus_and_each_frame_once(tmp_path, content_of):
    trigger = (
        'name = "fast"\nsignal = "MOTION.VehicleSpeed"\nabove = 100\nbefore_s = 12\nafter_s = 7'
    )
    gateway = Steered(tmp_path, content_of(f"[[can]]\nevery_s = 1\n[[trigger]]\n{trigger}"))
    rows = motion(lambda t: 120 if 31.25 < t < 33 or t > 50 else 50)  # the second is in its rest
    gateway.play(rows)
    assert gateway.fired() == [(31.3, "fast")]
    assert gateway.kept() == [row for row in rows if row[0] % 1 == 0 or 19.3 <= row[0] <= 38.3]
    assert all(row[0] % 1 == 0 for row in gateway.kept(Priority.BULK))
    health = gateway.health()
    assert health["frames_stored"] == len(gateway.kept())
    assert health["frames_stored"] + health["frames_filtered"] == health["frames_seen"] == 600


def test_a_lookback_that_is_too_short_is_counted(tmp_path, content_of, monkeypatch):
    monkeypatch.setattr(lookback, "MAX_BYTES", 0)
    text = 'trigger = [{name = "still", signal = "MOTION.VehicleSpeed", equals = 0.07}]'
    gateway = Steered(tmp_path, content_of(DROP + text))
    gateway.play(motion(lambda t: 0.07 if t >= 17 else 9, 20))
    assert (gateway.kept()[0][0], gateway.health()["triggers_cut_short"]) == (15, 1)


@pytest.mark.parametrize(("rate_m_s2", "fires"), [(3, False), (6, True)])
def test_harsh_braking_across_two_batches(tmp_path, content_of, rate_m_s2, fires):
    text = 'trigger = [{name = "brake", on = "harsh_braking"}]'
    gateway = Steered(tmp_path, content_of(DROP + text))
    gateway.play(motion(lambda t: 80 - min(max(t - 9.6, 0), 0.9) * rate_m_s2 * 3.6, 20))
    assert gateway.fired() == [(10.2, "brake")] * fires
    assert bool(gateway.kept()) == fires


def test_only_a_new_fault_fires_even_after_a_restart(tmp_path, content_of):
    none, one, two = ("0243000000000000", "0443010171000000", "0643020171042000")
    text = 'trigger = [{name = "fault", on = "fault", rest_s = 0}]'
    gateway = Steered(tmp_path, content_of(text))
    gateway.play([(t, 0x7E8, bytes.fromhex(data)) for t, data in [(0, none), (6, one), (12, one)]])
    gateway.end()
    gateway = Steered(tmp_path, boot="second")
    dm1 = (9, EXTENDED | 0x18FECA00, bytes.fromhex("04FF64000101FFFF"))
    gateway.play([(1, 0x7E8, bytes.fromhex(one)), (8, 0x7E8, bytes.fromhex(two)), dm1])
    assert [time_s for time_s, _ in gateway.fired()] == [6, 8, 9]


@pytest.mark.parametrize(
    ("signal", "can_id", "data"),
    [
        ("EEC1.EngineSpeed", EXTENDED | 0x0CF00400, "F07D85{}FFFF85"),
        ("OBD_0C.EngineSpeed", 0x7E8, "04410C{}000000"),
    ],
)
def test_triggers_on_built_in_signals(tmp_path, content_of, signal, can_id, data):
    text = f'trigger = [{{name = "revs", signal = "{signal}", above = 3000}}]'
    gateway = Steered(tmp_path, content_of(text))
    raws = ["1010", "FFFF" if can_id & EXTENDED else "1010", "7070"]  # FFFF is "not available"
    gateway.play([(t, can_id, bytes.fromhex(data.format(raw))) for t, raw in enumerate(raws)])
    assert gateway.fired() == [(2, "revs")]


def test_an_older_profile_is_ignored_and_a_bad_one_leaves_the_last_good(tmp_path, content_of):
    gateway = Steered(tmp_path)
    gateway.push(2, content_of(DROP))
    gateway.push(3, msgspec.msgpack.encode({"profile": {"shutdown_command": ["rm"]}}))
    report = gateway.recorder.keeper.report
    assert (report.profile, report.profile_seen) == (2, 3)
    assert "profile 3 failed" in report.profile_error and "shutdown_command" in report.profile_error
    gateway.end()
    gateway = Steered(tmp_path, content_of(""), boot="second")
    gateway.play(motion(lambda _: 1, 2))
    assert (gateway.recorder.keeper.report.profile, gateway.kept()) == (2, [])


def test_a_profile_that_fails_while_running_loses_no_frame(tmp_path, content_of):
    gateway = Steered(tmp_path, content_of("can = [{every_s = 1}]"))
    gateway.play(motion(lambda _: 1, 1))
    text = DROP + 'trigger = [{name = "x", signal = "MOTION.VehicleSpeed", above = 1}]'
    resolved = msgspec.msgpack.decode(content_of(text), type=Resolved)
    layouts = msgspec.msgpack.decode(resolved.layouts)
    layouts[0]["database"]["messages"][0]["signals"][0] |= {"floating": True, "length": 24}
    broken = msgspec.structs.replace(resolved, layouts=msgspec.msgpack.encode(layouts))
    gateway.push(2, msgspec.msgpack.encode(broken))
    assert gateway.recorder.keeper.report.profile == 2
    gateway.play(motion(lambda _: 1, 3))
    assert [row[0] for row in gateway.kept()] == [0, 1, 2, 3]
    assert (gateway.recorder.keeper.report.profile, gateway.health()["profile_errors"]) == (1, 1)


def test_a_sudden_end_parts_no_frame_from_its_count(tmp_path, content_of):
    gateway = Steered(tmp_path, content_of("can = [{every_s = 2}]"))
    gateway.run(43, gateway.frame)
    gateway.spool.close()  # with three frames in the open batch
    gateway = Steered(tmp_path, boot="second")
    gateway.recorder.step(flush=True)
    health = gateway.health()
    fates = [health[f"frames_{n}"] for n in ("seen", "stored", "filtered", "unsaved")]
    assert fates == [43, 20, 20, 3]


def test_a_replay_ignores_the_profile_and_the_budget(tmp_path, content_of, collector):
    gateway = Steered(tmp_path, content_of(DROP))
    gateway.spool.delete([entry.key for entry, _ in gateway.ready()])
    gateway.spool.close()
    (tmp_path / "spool.db").rename(spool_path(agent_config(), tmp_path))
    run(tmp_path, collector.port, rows_of(3), budget=Budget(mb_per_month=0))
    assert collector.frames() == rows_of(3)
    assert {each.report for each in collector.deliveries} == {None}


def test_the_command_runs_triggers_without_the_modules_it_leaves_out(
    tmp_path, content_of, collector, spawn
):
    text = 'trigger = [{name = "fault", on = "fault"}, {name = "brake", on = "harsh_braking"}]'
    Steered(tmp_path, content_of("can = [{on_change = true}]\n" + text)).end()
    (tmp_path / "spool.db").rename(path := spool_path(agent_config(), tmp_path))
    with serve_tcp(car()) as port:
        # With no such interface the bus fails to open, but only once python-can is loaded.
        config = write_config(
            tmp_path, collector.port, obd=Obd(port=port), can=(CanBus(channel="none0"),)
        )
        agent = spawn("odolake-agent", "run", "--config", config)
        wait_until(lambda: collector.samples(TRIGGER) or not agent.running)
        assert agent.stop() == 0, agent.output
    assert "cannot read none0" in agent.output and "Traceback" not in agent.output
    assert "profile_errors" not in read_status(path)["counters"]


def test_pids_and_rates_change_in_the_middle_of_a_drive():
    bench, source = Bench(), ObdSource(Obd())
    choice = ObdChoice(pids=(0x0D,), every_s={"0D": 2})

    def add_frames(frames):
        source.follow(Profile(obd=choice if 20 < bench.clock.time_s < 40 else None))
        recording.parts.append(frames)

    bench.clock.end_s = 60
    recording = Recording(bench.clock.now_us, lambda: None)
    recording.add_frames = add_frames
    source.read(bench.link, recording, bench.clock)
    speeds = Counter(t // 20 for t in times_s(recording.frames))
    assert speeds[0] > 40 and 9 <= speeds[1] <= 14 and speeds[2] > 40
    coolant = times_s(recording.frames, ("OBD_05", "CoolantTemperature"))
    assert {t // 20 for t in coolant if t % 20 > 1} == {0, 2}
