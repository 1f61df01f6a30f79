"""The doctor, on simulated devices behind a real broker."""

import itertools
import json
import shutil
from types import SimpleNamespace

import can
import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from odolake_agent.cli import main
from odolake_agent.clock import Clock, SystemTime
from odolake_agent.doctor.devices import bus_finding, check_socketcan
from odolake_agent.doctor.examine import CHECKS, examine
from odolake_agent.doctor.system import check_disk
from odolake_agent.interfaces import Interface, interface_of
from odolake_agent.live import run_live, sources_of
from odolake_agent.spool.place import in_use, spool_path
from odolake_sim.nmea import serve_receiver, timed
from odolake_sim.obd.ecu import Ecu
from odolake_sim.obd.elm import Elm327
from odolake_sim.obd.elm_bus import VehicleBus
from odolake_sim.obd.serve import serve_pty
from odolake_sim.obd.state import EngineState
from odolake_wire.agent_config import CanBus, Gnss, Spool
from odolake_wire.broker import Broker
from odolake_wire.obd_config import Obd
from tests.agent.standin import FIX, agent_config, running, write_config
from tests.parts import free_port, wait_until

SMALL = Spool(max_mb=1)


class NeverSynchronized(SystemTime):
    def synchronized(self):
        return False


def look(config, folder, wait_s):
    """The worst finding of each check."""
    findings = examine(replace(config, spool=SMALL), folder, wait_s, Clock(NeverSynchronized()))
    assert all(bool(each.remedy) == (each.result in ("warn", "fail")) for each in findings)
    findings.sort(key=lambda each: ["skip", "ok", "warn", "fail"].index(each.result))
    return {each.check: each for each in findings}


def results(found):
    return " ".join(found[check].result for check in CHECKS)


@pytest.fixture
def vehicle():
    elm = Elm327(VehicleBus([Ecu(lambda _: EngineState())], 6, 0.0))
    with serve_pty(elm) as obd, serve_receiver(timed(itertools.repeat(FIX)), rate_hz=10) as gnss:
        yield {"obd": Obd(port=obd), "gnss": Gnss(port=gnss, baud=9600)}


def test_a_sound_gateway_passes(vehicle, collector, tmp_path):
    bus = CanBus(channel="doctor", interface="virtual")
    with can.Bus("doctor", "virtual", ignore_config=True) as other:
        other.send_periodic(can.Message(arbitration_id=1), 0.01)
        found = look(agent_config(collector.port, can=(bus,), **vehicle), tmp_path, 60)
    assert results(found) == "skip ok ok ok ok ok ok ok"
    assert not collector.deliveries and not list(tmp_path.glob("spool.*"))


def test_a_running_agent_is_judged_without_taking_its_ports_or_its_link(
    vehicle, collector, mosquitto, tmp_path
):
    config = agent_config(collector.port, **vehicle)
    with running(lambda stop: run_live(config, tmp_path, sources_of(config), stop)):
        wait_until(lambda: collector.deliveries and in_use(spool_path(config, tmp_path)))
        assert results(look(config, tmp_path, 60)) == "ok ok ok ok ok ok ok ok"
        assert mosquitto.output.count("as acme.van-1") == 1


def test_a_running_agents_troubles_are_named(tmp_path):
    missing = str(tmp_path / "unplugged")
    config = agent_config(free_port(), obd=Obd(port=missing), gnss=Gnss(port=missing))
    clock = Clock(NeverSynchronized())
    with running(lambda stop: run_live(config, tmp_path, sources_of(config), stop, clock)):
        wait_until(lambda: in_use(spool_path(config, tmp_path)))
        wait_until(
            lambda: results(look(config, tmp_path, 0.1)) == "ok fail skip fail fail ok fail skip"
        )


def test_with_nothing_plugged_in_each_fault_has_its_remedy(tmp_path):
    missing = str(tmp_path / "unplugged")
    config = agent_config(free_port(), obd=Obd(port=missing), gnss=Gnss(port=missing))
    found = look(config, tmp_path, 0.1)
    assert results(found) == "skip fail skip fail fail ok fail skip"
    for check, words in [("adapter", "dialout"), ("gnss", "gnss.port"), ("clock", "set-ntp")]:
        assert words in found[check].remedy
    assert "that is this computer" in found["broker"].remedy


def test_a_silent_bus_no_fix_and_a_collector_that_does_not_answer(collector, tmp_path):
    collector.utc_us = lambda: None
    bus = CanBus(channel="nobody", interface="virtual")
    with serve_receiver(timed(itertools.repeat(None)), rate_hz=10) as port:
        config = agent_config(collector.port, can=(bus,), gnss=Gnss(port=port, baud=9600))
        wait_until(
            lambda: results(look(config, tmp_path, 1)) == "skip ok warn warn fail ok ok fail"
        )


def test_tls_to_a_plain_port_and_missing_certificates(mosquitto, tmp_path):
    url = f"mqtts://127.0.0.1:{mosquitto.port}"
    for broker, words in [(Broker(url=url), "TLS|mqtts"), (Broker(url=url, ca_file="x"), "add")]:
        found = look(replace(agent_config(), broker=broker), tmp_path, 5)["broker"]
        assert found.result == "fail" and any(each in found.remedy for each in words.split("|"))


@pytest.mark.parametrize(
    ("interface", "words"),
    [
        (None, "dtoverlay"),
        (Interface(up=False), "brings it up"),
        (Interface(up=True, bus_off=True), "--bitrate"),
        (Interface(up=True, listen_only=True), "lets it transmit"),
    ],
)
def test_an_interface_that_cannot_work(interface, words):
    [found] = check_socketcan(agent_config(obd=Obd(port="can0")), "can0", interface, 1)
    assert found.result == "fail" and words in found.remedy


def test_what_ip_says_of_a_controller():
    controller = {"ctrlmode": ["LISTEN-ONLY"], "state": "BUS-OFF", "bittiming": {"bitrate": 250000}}
    link = {"link_type": "can", "flags": ["UP"], "linkinfo": {"info_data": controller}}
    assert interface_of(link) == Interface(True, False, 250_000, None, True, True)
    assert interface_of({"link_type": "ether"}) is None
    assert "bit rate" in bus_finding("can0", frames=1, errors=90, listen_only=False).remedy


@pytest.mark.parametrize(("free_mb", "result"), [(2, "fail"), (500, "warn"), (5000, "ok")])
def test_the_disk_is_held_against_the_spools_cap(tmp_path, monkeypatch, free_mb, result):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free_mb * 1e6))
    assert check_disk(tmp_path / "not yet/spool.db", max_mb=1024).result == result


def test_the_command_prints_remedies_and_exits_1_on_a_failure(tmp_path):
    command = ["doctor", "--config", str(write_config(tmp_path, free_port()))]
    text, as_json = (CliRunner().invoke(main, command + more) for more in ([], ["--json"]))
    assert text.exit_code == as_json.exit_code == 1
    assert "FAIL  broker   no link to" in text.output and "remedy: add [[can]]" in text.output
    assert [each["check"] for each in json.loads(as_json.output)] == list(CHECKS)
