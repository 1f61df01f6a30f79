"""In real time: ptys, loopback TCP and python-can's virtual bus."""

import json
import os
import queue
import termios
import threading
import time
import uuid
from contextlib import ExitStack, closing, contextmanager, suppress

import can
import isotp
import obd
import pytest
import serial
from click.testing import CliRunner

from odolake_agent.cli import main
from odolake_agent.obd import ports
from odolake_agent.obd.client import Client
from odolake_agent.obd.clock import RealClock
from odolake_agent.obd.exchange import LinkError, Request, Service, Target
from odolake_agent.sources.obd import ObdSource, obd_source
from odolake_sim.obd.can_ecu import serve_can
from odolake_sim.obd.ecu import PARKED, VIN, Ecu, gearbox
from odolake_sim.obd.serve import in_background, serve_pty, serve_tcp
from odolake_sim.obd.simulated_time import Recording
from odolake_wire.agent_config import AgentConfig, CanBus, Gnss
from odolake_wire.errors import OdolakeError
from odolake_wire.obd_config import Obd
from tests.agent.obd.bench import CRUISING, SPEED, car, times_s, values
from tests.parts import free_port, wait_until


def now_us():
    return time.monotonic_ns() // 1000


CLOCK = RealClock(now_us, threading.Event())


@pytest.fixture
def channel():
    return f"test-{uuid.uuid4().hex}"


@pytest.fixture
def silent_pty():
    ours, theirs = os.openpty()
    yield os.ttyname(theirs)
    os.close(ours)
    os.close(theirs)


@contextmanager
def running(source):
    recording = Recording(now_us)
    with in_background(lambda stop: source.run(recording, stop)):
        yield recording


def test_scan_prints_json_from_the_simulator_command(spawn):
    simulator = spawn("odolake-sim", "elm327", "--tcp", "0", "--code", "p0171", "--gearbox")
    url = wait_until(lambda: simulator.output.strip())
    result = CliRunner().invoke(main, ["scan", "--port", url, "--json"])
    scan = json.loads(result.stdout)
    assert (scan["vin"], scan["ecus"]) == (VIN, ["7E8", "7E9"])
    assert scan["codes"] == [
        {"code": "P0171", "kind": "stored", "ecu": "7E8", "description": "System Too Lean"}
    ]
    coolant = {"pid": "05", "ecu": "7E8", "signal": "CoolantTemperature", "unit": "degC"}
    assert {**coolant, "value": 88} in scan["values"]
    assert {"monitor": "Evaporative", "ecu": "7E8", "complete": False} in scan["readiness"]
    assert scan["freeze_frames"][0]["code"] == "P0171"
    assert simulator.stop() == 0


def test_scan_says_in_one_message_that_nothing_is_there():
    result = CliRunner().invoke(main, ["scan", "--port", f"socket://127.0.0.1:{free_port()}"])
    assert result.exit_code == 1
    assert result.stderr.startswith("Error: no OBD-II adapter found")
    assert "refused" in result.stderr


def test_scan_says_when_the_ignition_is_off(channel):
    with can.Bus(channel, "virtual") as bus, serve_can(bus, [Ecu(lambda _: PARKED)]):
        result = CliRunner().invoke(main, ["scan", "--port", channel, "--interface", "virtual"])
    assert result.exit_code == 1
    assert "switch the ignition on" in result.stderr


def test_auto_passes_over_other_devices_and_finds_the_baud_rate(silent_pty, monkeypatch):
    monkeypatch.setattr(ports, "BAUDS", ports.BAUDS[:2])
    monkeypatch.setattr(ports, "_IDENTIFY_S", 0.2)
    elm = car()
    with ExitStack() as stack:
        last = stack.enter_context(ExitStack())
        path = stack.enter_context(serve_pty(elm))
        terminal = os.open(path, os.O_RDONLY | os.O_NOCTTY)
        last.callback(os.close, terminal)
        write = elm.write

        def at_115200(data, time_s):
            right = termios.tcgetattr(terminal)[4] == termios.B115200
            write(data if right else b"\xf8\x80", time_s)

        elm.write = at_115200

        def find():  # again, as the agent would, if a busy machine made the adapter late
            with suppress(LinkError):
                return ports.open_link(Obd(), CLOCK, candidates=lambda: [silent_pty, path])

        link = wait_until(find)
        stack.callback(link.close)
        assert link.console.port.serial.baudrate == 115_200
        assert Client(link, lambda _: None).connect()


def test_auto_leaves_a_port_that_is_in_use_as_it_is(silent_pty):
    with serial.Serial(silent_pty, 4800, exclusive=True) as receiver:
        with pytest.raises(LinkError, match="exclusively lock"):
            ports.open_link(Obd(), CLOCK, candidates=lambda: [silent_pty])
        assert termios.tcgetattr(receiver.fd)[4] == termios.B4800


def test_auto_leaves_the_gnss_receivers_port_alone(silent_pty, monkeypatch):
    monkeypatch.setattr("odolake_agent.sources.obd.serial_ports", lambda: [silent_pty])
    identity = {"tenant": "acme", "device": "van", "shard": 0, "key_id": 0, "key": bytes(32)}
    source = obd_source(AgentConfig(**identity, obd=Obd(), gnss=Gnss(port=silent_pty)))
    with pytest.raises(LinkError, match="there is no USB or Bluetooth port"):
        source.run(Recording(now_us), threading.Event())


def test_an_unplugged_adapter_ends_the_run_and_the_next_run_carries_on():
    port = free_port()
    source = ObdSource(Obd(port=f"socket://127.0.0.1:{port}"))
    recording, errors = Recording(now_us), queue.Queue()

    def run(stop):
        try:
            source.run(recording, stop)
        except (OSError, LinkError) as error:
            errors.put(error)

    for _ in range(2):
        recording.parts.clear()
        with ExitStack() as source_thread:
            with serve_tcp(car(), port):
                source_thread.enter_context(in_background(run))
                wait_until(lambda: times_s(recording.frames))
            assert errors.get(timeout=60)


def test_python_obd_works_against_the_simulator():
    with serve_pty(car()) as path, closing(obd.OBD(path)) as peer:
        assert peer.protocol_id() == "6"
        for _ in range(2):  # the second time, it adds the count of replies
            assert peer.query(obd.commands.SPEED).value.magnitude == 50
            assert peer.query(obd.commands.RPM).value.magnitude == 1726
        assert [code for code, _ in peer.query(obd.commands.GET_DTC).value] == ["P0171"]
        assert peer.query(obd.commands.STATUS).value.MIL


@pytest.mark.parametrize("extended", [False, True])
def test_a_can_interface_gives_what_an_adapter_does(channel, extended):
    ecus = [Ecu(lambda _: CRUISING), gearbox(lambda _: CRUISING)]
    engine, second = ("18DAF110", "18DAF118") if extended else ("7E8", "7E9")
    source = ObdSource(Obd(port=channel, interface="virtual"))
    with (
        can.Bus(channel, "virtual") as bus,
        serve_can(bus, ecus, extended),
        running(source) as sink,
    ):
        wanted = {(engine, "OBD_DTC_STORED", "P0171"), (engine, *SPEED), (second, *SPEED)}
        wait_until(lambda: wanted <= values(sink.frames).keys())
    assert set(values(sink.frames)[engine, *SPEED]) == {50}
    assert sink.frames.buses == (channel,)
    assert [vin for _, vin in sink.vins] == [VIN]


def test_an_interface_that_is_also_captured_adds_no_frames(channel):
    source = ObdSource(Obd(port=channel), [CanBus(channel=channel, interface="virtual")])
    with (
        can.Bus(channel, "virtual") as bus,
        can.Bus(channel, "virtual") as capture,
        serve_can(bus, [Ecu()]),
        running(source) as sink,
    ):
        # The request for permanent codes comes after values and stored codes have been read.
        wait_until(lambda: (message := capture.recv(1)) and message.data[:2] == b"\x01\x0a")
    assert sink.parts == [] and sink.vins


def test_iso_tp_agrees_with_an_independent_stack(channel):
    reply = b"\x62\x01\x01" + bytes(range(200))
    address = isotp.Address(isotp.AddressingMode.Normal_11bits, rxid=0x79B, txid=0x7BB)

    def ecu(stop):
        while not stop.is_set():
            if stack.recv(block=True, timeout=0.05) == b"\x22\x01\x01":
                stack.send(b"\x7f\x22\x78")
                stop.wait(0.3)  # longer than a reply is otherwise waited for
                stack.send(reply)

    with can.Bus(channel, "virtual") as bus, ExitStack() as cleanup:
        stack = isotp.CanStack(bus, address=address)
        stack.start()
        cleanup.callback(stack.stop)
        link = ports.open_link(Obd(port=channel, interface="virtual"), CLOCK)
        cleanup.callback(link.close)
        cleanup.enter_context(in_background(ecu))
        client = Client(link, lambda _: None)
        request = Request(Service.MAKER, b"\x01\x01", Target(0x79B, 0x7BB))
        replies = wait_until(lambda: client.ask(request).replies)
    assert [(each.ecu, each.payload) for each in replies] == [(0x7BB, reply)]


def test_a_can_interface_hears_traffic_but_not_error_frames(channel):
    with (
        can.Bus(channel, "virtual") as bus,
        closing(ports.open_link(Obd(port=channel, interface="virtual"), CLOCK)) as link,
    ):
        bus.send(can.Message(arbitration_id=0x004, is_error_frame=True))
        bus.send(can.Message(arbitration_id=0x0B4, is_extended_id=False))
        assert wait_until(lambda: link.listen(0.05)) == {0x0B4}
        assert bus.recv(0) is None


def test_a_full_transmit_queue_is_counted(channel):
    def full(message, timeout):
        raise can.CanOperationError("No buffer space available", 105)

    counted = []
    with closing(ports.open_link(Obd(port=channel, interface="virtual"), CLOCK)) as link:
        link._bus.send = full
        assert not Client(link, counted.append).connect()
    assert counted == ["obd_bus_error"]


def test_monitoring_a_can_interface_is_refused_with_the_remedy():
    with pytest.raises(OdolakeError, match=r"list can0 under \[\[can\]\]"):
        ObdSource(Obd(port="can0", mode="monitor"))
