"""Profiles and accounting from end to end: the command, the collector, a broker and the agent."""

import json
import queue
import re
import tomllib
from contextlib import contextmanager
from importlib.metadata import version

import msgspec
import pytest

from odolake_agent import capture
from odolake_agent.clock import Clock
from odolake_agent.counters import Counters
from odolake_agent.live import run_live
from odolake_agent.recorder import Recorder
from odolake_agent.sources.can_bus import _hand_over
from odolake_agent.sources.socketcan import Reading
from odolake_agent.spool.entry import Priority
from odolake_agent.spool.spool import Spool
from odolake_agent.uplink.uplink import Uplink
from odolake_collector.fleet.overview import device_rows
from odolake_collector.ingest import inbox
from odolake_collector.ingest.collector import Collector
from odolake_collector.ingest.link import Link
from odolake_wire.agent_config import AgentConfig
from odolake_wire.broker import Broker
from odolake_wire.frames import Frame, Frames
from odolake_wire.messages import Acknowledgement, ProfileOffer, Receipt, Verdict
from odolake_wire.profile import CanRule, Profile, Resolved
from odolake_wire.seal import Kind
from odolake_wire.settings import convert_settings, load_settings
from odolake_wire.topics import SHARDS
from tests.agent.gateway import Gateway
from tests.agent.standin import agent_config, running, synchronized
from tests.collector.harness import Fleet
from tests.parts import ROOT, wait_until


@pytest.fixture
def fleet(tmp_path, monkeypatch):
    monkeypatch.setattr(inbox, "LINGER_S", 0.02)
    return Fleet.at(tmp_path, location="none", devices=("van-one", "van-two", "bus"))


@pytest.fixture(scope="module")
def unchanging_fleet(tmp_path_factory):
    return Fleet.at(tmp_path_factory.mktemp("fleet"), location="none", devices=("van-one", "bus"))


def push(fleet, text, *devices, **options):
    path = fleet.home.folder.parent / "profile.toml"
    path.write_text(text)
    return fleet.run("profile", "push", "acme", path, *devices, **options)


def config_of(fleet, port):
    device = fleet.device()
    [(key_id, key)] = device.keys.items()
    return AgentConfig(
        tenant="acme",
        device=device.name,
        shard=device.shard,
        key_id=key_id,
        key=key,
        broker=Broker(url=f"mqtt://127.0.0.1:{port}"),
        location="none",
        withheld_ids=(258,),
    )


@contextmanager
def collecting(fleet, config):
    link = Link(config.broker, fleet.home.folder, range(SHARDS))
    collector = Collector(fleet.home, link.publish)
    collector.start()
    link.start(collector.gate.receive)
    try:
        yield
    finally:
        collector.stop()
        link.stop()
        collector.counts.save(fleet.home.vault)


def listed(fleet):
    rows = json.loads(fleet.run("device", "list", "acme", "--format", "json"))
    return {row["device"]: row for row in rows}


def test_a_profile_reaches_a_device_that_was_offline_when_it_was_pushed(fleet, mosquitto, tmp_path):
    push(fleet, "can = [{keep = false}]", "--all")
    assert "Profile 2 goes to 2 devices" in push(
        fleet, "can = [{ids = [257], keep = false}]", "van-*"
    )
    assert [row["profile_pushed"] for row in listed(fleet).values()] == [1, 2, 2]
    followed, config = queue.Queue(), config_of(fleet, mosquitto.port)

    class Bus:
        name = "bus"
        follow = followed.put

        def run(self, sink, stop):
            self.sink = sink
            sink.add_frames(Frames.of([Frame(sink.now_us() - 5_000_000, "can0", 257, b"\1\0")]))
            stop.wait()

    bus, folder = Bus(), tmp_path / "gateway"
    with collecting(fleet, config), running(lambda stop: run_live(config, folder, [bus], stop)):
        assert followed.get(timeout=60) == Profile()
        assert followed.get(timeout=60).can == (CanRule(ids=(257,), keep=False),)
        rows = [Frame(bus.sink.now_us(), "can0", can_id, b"\2\0\0\0") for can_id in (256, 257)]
        bus.sink.add_frames(Frames.of(rows))
    assert (fleet.values("VehicleSpeed"), fleet.values()) == ([0.01], [2])
    row = listed(fleet)["van-one"]
    assert (row["profile"], row["agent_version"]) == (2, version("odolake"))
    assert [row[f"frames_{n}"] for n in ("seen", "stored", "filtered", "pending")] == [3, 2, 1, 0]
    assert sum(fleet.values("bytes_sent")) > 0
    assert listed(fleet)["van-two"]["profile"] is None


def test_a_dbcs_positions_are_urgent_before_any_profile(tmp_path):
    fleet = Fleet.at(tmp_path, devices=())
    fleet.run("device", "add", "acme", "van", "--dbc", f"can0={fleet.dbc_path}", "--out", tmp_path)
    config = load_settings(tmp_path / "agent.toml", AgentConfig)
    gateway = Gateway(tmp_path, synchronized(), positions=config.positions)
    kinds = [("can0", 258), ("can0", 257), ("can1", 258)]
    gateway.sink.add_frames(Frames.of(Frame(gateway.system.now_us, *k, bytes(8)) for k in kinds))
    gateway.run(5)
    classes = {row[1:3]: e.priority for e, batch in gateway.ready() for row in batch.frames.rows()}
    assert [classes[kind] for kind in kinds] == [Priority.URGENT, Priority.BULK, Priority.BULK]


def test_every_frame_seen_is_stored_or_counted(fleet, mosquitto, tmp_path, monkeypatch):
    monkeypatch.setattr(capture, "MAX_OPEN_ROWS", 4000)
    push(fleet, "can = [{ids = [256], every_s = 0.02}]", "van-one")
    config, system, counters = config_of(fleet, mosquitto.port), synchronized(), Counters()
    clock, spool = Clock(system), Spool(tmp_path / "spool.db", 90_000, counters)
    recorder, made = Recorder(config, clock, spool, counters), 0
    recorder.keeper.offer(ProfileOffer(1, 0, fleet.device().profile.content))
    for second in range(400):
        numbers = range(second * 100, second * 100 + 100)
        rows = [
            Frame(system.now_us + n % 100 * 10_000, "can0", 256, (n**3 % 2**32).to_bytes(4))
            for n in numbers
        ]
        rows.append(Frame(system.now_us, "can0", 258, bytes(8)))
        _hand_over(Reading(Frames.of(rows), dropped=second % 3), recorder.capture)
        made += len(rows) + second % 3
        system.now_us += 1_000_000
        if not 100 < second < 150:  # the card stalls
            recorder.step()
    with collecting(fleet, config), Uplink(config, tmp_path, spool, counters, clock):
        for _ in range(2):  # the first flush may itself evict
            recorder.step(flush=True)
            wait_until(lambda: spool.count == 0)
    ways = ("dropped", "overflowed", "withheld", "filtered", "evicted")
    counted = [sum(fleet.values(f"frames_{way}")) for way in ways]
    assert all(counted), counted
    assert len(fleet.values()) + sum(counted) == sum(fleet.values("frames_seen")) == made
    [row] = [row for row in device_rows(fleet.home, "acme") if row.device == "van-one"]
    assert (row.frames_seen, row.frames_stored, row.frames_pending) == (
        made,
        len(fleet.values()),
        0,
    )
    assert row.frames_filtered == counted[2] + counted[3]


def test_forged_and_replayed_profiles_and_acknowledgements_have_no_effect(tmp_path, collector):
    gateway, counters = Gateway(tmp_path, synchronized()), Counters()
    keeper, content = gateway.recorder.keeper, msgspec.msgpack.encode(Resolved())
    collector.judge = lambda _: None
    gateway.recorder.step(flush=True)

    def deliver(kind, message, **key):
        """A broken seal follows it, and its count shows that both have been read."""
        bad = counters.totals()["link_bad_messages"] + 1 + len(key)
        collector.send(kind, message, **key)
        collector.send(kind, message, key=bytes(32))
        wait_until(lambda: counters.totals()["link_bad_messages"] == bad)
        gateway.recorder.step()
        return keeper.report.profile

    config = agent_config(collector.port)
    with Uplink(config, tmp_path, gateway.spool, counters, gateway.clock, keeper):
        first = wait_until(lambda: collector.deliveries)[0]
        assert deliver(Kind.PROFILE, ProfileOffer(9, first.attempt, content), key=bytes(32)) == 0
        # One that was recorded before this gateway lost its spool, and with it its version.
        assert deliver(Kind.PROFILE, ProfileOffer(4, first.attempt + 1, content)) == 0
        assert deliver(Kind.PROFILE, ProfileOffer(5, first.attempt, content)) == 5
        assert deliver(Kind.PROFILE, ProfileOffer(4, first.attempt, content)) == 5
        dropping = msgspec.msgpack.encode(Resolved(Profile(can=(CanRule(keep=False),))))
        deliver(Kind.PROFILE, ProfileOffer(5, first.attempt, dropping))
        assert gateway.spool.note("profiles") == [[5, content.hex()]]

        key = first.stream, first.sequence
        stored = Acknowledgement((Receipt(*key, Verdict.STORED, first.attempt),))
        stale = Acknowledgement((Receipt(*key, Verdict.REFUSED, first.attempt + 1),))
        deliver(Kind.ACKNOWLEDGEMENT, stored, key=bytes(32))
        deliver(Kind.ACKNOWLEDGEMENT, stale)
        assert len(gateway.ready()) == 2
        for _ in range(2):
            deliver(Kind.ACKNOWLEDGEMENT, stored)
            assert len(gateway.ready()) == 1


@pytest.mark.parametrize(
    ("text", "devices", "message"),
    [
        ("", ["van-one", "lorry"], "no device lorry"),
        ("", [], "name the devices, or give --all"),
        ("[obd]\nrequests = []", ["--all"], "unknown key `obd.requests`"),
        ("[broker]", ["--all"], "unknown key `broker`"),
        ("can = [{every_s = nan}]", ["--all"], "can[0].every_s"),
        ('trigger = [{name = "x", signal = "Count.Number"}]', ["--all"], "one of `above`"),
        (
            'trigger = [{name = "x", signal = "Count.Numbr", above = 1}]',
            ["bus"],
            "are Count.Number",
        ),
        ('trigger = [{name = "x", signal = "Place.Latitude", above = 1}]', ["bus"], "as position"),
        ('trigger = [{name = "x", signal = "Body.VIN_1", above = 1}]', ["bus"], "as identity"),
        (
            'obd.pids = [5]\ntrigger = [{name = "x", signal = "OBD_5E.EngineFuelRate", above = 1}]',
            ["bus"],
            "add 0x5E to `obd.pids`",
        ),
    ],
)
def test_a_bad_push_names_the_cause_and_changes_nothing(unchanging_fleet, text, devices, message):
    fleet = unchanging_fleet
    assert message in push(fleet, text, *devices, fails=True)
    assert not any(device.profile for device in fleet.home.vault.devices("acme"))


def test_the_manuals_profiles_load_and_show_gives_them_back(fleet):
    examples = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/profiles.md").read_text(), re.S)
    assert examples
    for text in examples:
        push(fleet, text, "bus")
        shown = fleet.run("profile", "show", "acme", "bus")
        given, kept = (convert_settings(tomllib.loads(t), Profile, "") for t in (text, shown))
        assert given == kept
