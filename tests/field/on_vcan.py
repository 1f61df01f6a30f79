"""Tests that need a kernel with CAN; test_vcan.py finds one. The kernel is their oracle."""

import itertools
import socket
import struct
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import can
import pytest

from odolake_agent.obd.clock import RealClock
from odolake_agent.obd.exchange import Request, Service, Target
from odolake_agent.obd.ports import open_link
from odolake_dbc.decoder import Decoder
from odolake_sim.obd.can_ecu import serve_can
from odolake_sim.obd.ecu import VIN, Ecu
from odolake_sim.obd.state import EngineState
from odolake_sim.truck import TruckState, truck_frames
from odolake_wire.agent_config import CanBus
from odolake_wire.frames import BITRATE_SWITCH, EXTENDED, FD, ID_MASK, REMOTE
from odolake_wire.names import DTC_J1939, DTC_STORED
from odolake_wire.obd_config import Obd
from tests.agent.standin import StandIn, write_config
from tests.parts import BIN, Process, free_port, mosquitto_process, wait_until

DM1 = 65226
KNOCK = 0x001
_knocks = itertools.count()


def ip(words):
    subprocess.run(["ip", "link", *words.split()], check=True)


def bus_on(channel):
    return can.Bus(channel, "socketcan", fd=True, ignore_config=True)


def send(channel, can_id, data=b"", **more):
    with bus_on(channel) as bus:
        extended = can_id >= EXTENDED
        bus.send(can.Message(0, can_id & ID_MASK, extended, data=data, **more))


class Gateway:
    """The agent's process, listening to vcan0 and polling on `diag`, and what has come from it."""

    def __init__(self, agent, collector):
        self.agent, self.collector = agent, collector

    def frames(self, *ids):
        return [(f.can_id, f.data, f.flags) for f in self.collector.frames() if f.can_id in ids]

    def series(self, message):
        """Each batch is decoded alone, as the collector does it."""
        batches = self.collector.batches()
        decoded = (each for batch in batches for each in Decoder([]).decode(batch.frames).series)
        return [each for each in decoded if each.message == message]

    def until(self, condition):
        return wait_until(lambda: time.sleep(0.3) or condition(), self.agent.output, 150)

    def catch_up(self):
        """Returns once the agent is reading vcan0, and all sent before has been delivered."""
        knock = next(_knocks).to_bytes(4)
        self.until(lambda: send("vcan0", KNOCK, knock) or (KNOCK, knock, 0) in self.frames(KNOCK))


@pytest.fixture(scope="module")
def buses():
    for channel in ("vcan0", "diag", "bench"):
        ip(f"add {channel} mtu 72 up type vcan")


@pytest.fixture(scope="module")
def gateway(buses, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("gateway"), free_port()
    config = write_config(
        folder,
        port,
        can=(CanBus(channel="vcan0"),),
        obd=Obd(port="diag", pids=(0x05,), probe_every_s=10),
    )
    broker = mosquitto_process(folder, port).start()
    ecu = Process([BIN / "odolake-sim", "ecu", "--channel=diag", "--code=P0171"], folder / "ecu")
    agent = Process([BIN / "odolake-agent", "run", "--config", config], folder / "agent")
    with closing(StandIn(port, utc_us=lambda: 1_780_000_000_000_000 + _boot_us())) as collector:
        try:
            ecu.start()
            wait_until(lambda: "diag" in ecu.output)
            gateway = Gateway(agent.start(), collector)
            gateway.catch_up()
            yield gateway
            assert agent.stop() == 0 and "Traceback" not in agent.output, agent.output
        finally:
            for process in (agent, ecu, broker):
                if process.popen:
                    process.kill()


def _boot_us():
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME) // 1000


def test_classic_and_fd_frames_arrive_as_they_were_sent(gateway):
    sent = [(0x123, bytes(range(1, n + 1)), 0) for n in range(9)]
    sent += [(EXTENDED | 0x123, b"extended", 0), (0x124, bytes(3), REMOTE)]
    sent += [(0x125, bytes(range(n, 0, -1)), FD) for n in (0, 8, 12, 16, 20, 24, 32, 48, 64)]
    sent += [(EXTENDED | 0x125, b"\xff" * 64, FD | BITRATE_SWITCH), (0x123, b"last", 0)]
    for can_id, data, flags in sent:
        kind = {"is_fd": bool(flags & FD), "bitrate_switch": bool(flags & BITRATE_SWITCH)}
        send("vcan0", can_id, data, dlc=len(data), is_remote_frame=flags == REMOTE, **kind)
    gateway.catch_up()
    assert gateway.frames(*{can_id for can_id, _, _ in sent}) == sent


def test_the_ecu_simulator_is_polled(gateway):
    gateway.until(lambda: gateway.series("OBD_05") and gateway.series(DTC_STORED))
    coolant = gateway.series("OBD_05")[0]
    assert (coolant.source, coolant.value[0]) == ("diag/7E8", 88)
    assert {each.signal for each in gateway.series(DTC_STORED)} == {"Count", "P0171"}
    assert VIN in {batch.vin for batch in gateway.collector.batches()}


@pytest.mark.parametrize(
    ("can_id", "away", "back"),
    [
        (0x201, "set vcan0 down", "set vcan0 up"),
        (0x202, "delete vcan0", "add vcan0 mtu 72 up type vcan"),
    ],
)
def test_the_interface_goes_away_and_comes_back(gateway, can_id, away, back):
    logged = len(gateway.agent.output)
    for number in range(50):
        send("vcan0", can_id, bytes([number]))
    ip(away)
    gateway.until(lambda: "cannot read vcan0" in gateway.agent.output[logged:])
    ip(back)
    gateway.catch_up()
    for number in range(50, 100):
        send("vcan0", can_id, bytes([number]))
    gateway.catch_up()
    assert [data[0] for _, data, _ in gateway.frames(can_id)] == list(range(100))


def isotp_socket(channel, receive_id, send_id, block=0):
    link = socket.socket(socket.AF_CAN, socket.SOCK_DGRAM, socket.CAN_ISOTP)
    level, padded = socket.SOL_CAN_BASE + socket.CAN_ISOTP, 0x004
    link.setsockopt(level, 1, struct.pack("=IIBBBB", padded, 0, 0, 0xAA, 0, 0))
    link.setsockopt(level, 2, bytes([block, 0, 0]))
    link.bind((channel, receive_id, send_id))  # EXTENDED is the kernel's own flag
    link.settimeout(60)
    return link


ADDRESSES = [(0x7E0, 0x7E8), (EXTENDED | 0x18DA10F1, EXTENDED | 0x18DAF110)]


@pytest.mark.parametrize("ids", ADDRESSES)
@pytest.mark.parametrize("length", [4, 7, 8, 13, 14, 118, 119, 700])
def test_our_isotp_reads_what_the_kernel_sends(buses, ids, length):
    payload = (b"\x62\x01\x01" + bytes(range(251)) * 3)[:length]
    # A slow clock, since an emulated ECU on a busy host keeps no deadline of the standard's.
    clock = RealClock(lambda: _boot_us() // 100, threading.Event())
    with (
        isotp_socket("bench", *ids) as ecu,
        closing(open_link(Obd(port="bench"), clock)) as link,
        ThreadPoolExecutor() as pool,
    ):
        asked = pool.submit(link.ask, Request(Service.MAKER, b"\x01\x01", Target(*ids)))
        assert ecu.recv(4095) == b"\x22\x01\x01"
        ecu.send(payload)
        assert [reply.payload for reply in asked.result().replies] == [payload]


@pytest.mark.parametrize("ids", ADDRESSES)
@pytest.mark.parametrize("block", [0, 1])
def test_the_kernel_reads_what_our_ecu_sends(buses, ids, block):
    with (
        bus_on("bench") as bus,
        serve_can(bus, [Ecu(lambda _: EngineState())], extended=ids[0] >= EXTENDED),
        isotp_socket("bench", *reversed(ids), block) as tester,
    ):
        tester.send(b"\x09\x02")
        assert tester.recv(4095) == b"\x49\x02\x01" + VIN.encode()


def test_a_transfer_between_two_kernel_sockets_is_decoded_from_the_capture(gateway):
    codes = range(0x0101, 0x0129)
    with (
        isotp_socket("vcan0", 0x7E1, 0x7E9) as ecu,
        isotp_socket("vcan0", 0x7E9, 0x7E1, block=4) as tester,
    ):
        ecu.send(bytes([0x43, len(codes)]) + b"".join(code.to_bytes(2) for code in codes))
        tester.recv(4095)
    gateway.catch_up()
    found = {each.signal for each in gateway.series(DTC_STORED) if each.source == "vcan0/7E9"}
    assert found == {"Count", *(f"P{code:04X}" for code in codes)}


def j1939_socket(channel, address):
    link = socket.socket(socket.AF_CAN, socket.SOCK_DGRAM, socket.CAN_J1939)
    link.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    link.bind((channel, socket.J1939_NO_NAME, socket.J1939_NO_PGN, address))
    link.settimeout(60)
    return link


def dm1(faults):
    return b"\x04\xff" + b"".join(struct.pack("<HBB", spn, fmi, 1) for spn, fmi in faults)


def test_the_kernels_j1939_transfers_are_decoded_from_the_capture(gateway):
    everyone, tool = 0xFF, 0xF9
    sent = {
        0x00: (everyone, [(100 + n, n) for n in range(9)]),  # by BAM
        0x03: (tool, [(500 + n, n % 32) for n in range(60)]),  # by RTS and CTS
    }
    with j1939_socket("vcan0", tool) as receiver:
        for sender, (to, faults) in sent.items():
            with j1939_socket("vcan0", sender) as ecu:
                ecu.sendto(dm1(faults), ("vcan0", socket.J1939_NO_NAME, DM1, to))
                assert receiver.recv(2000) == dm1(faults)
    gateway.catch_up()
    assert {(each.source, each.signal) for each in gateway.series(DTC_J1939)} == {
        (f"vcan0/{sender:02X}", name)
        for sender, (_, faults) in sent.items()
        for name in ("Count", *(f"SPN{spn}_FMI{fmi}" for spn, fmi in faults))
    }


def test_the_kernel_reads_our_trucks_j1939(buses):
    state = TruckState(engine_speed_rpm=500, faults=((100, 1), (110, 0), (190, 2)))
    heard = {}
    with j1939_socket("bench", 0xF9) as receiver, bus_on("bench") as bus:
        for frame in truck_frames(state, 0, 200_000).rows():
            bus.send(can.Message(arbitration_id=frame.can_id & ID_MASK, data=frame.data))
        while not {DM1, 65260} <= heard.keys():
            payload, (_, _, pgn, sender) = receiver.recvfrom(2000)
            heard[pgn] = sender, payload
    assert heard[DM1] == (0x00, dm1(state.faults))
    assert heard[65260] == (0x17, state.vin.encode() + b"*")
    assert heard[61444] == (0x00, bytes.fromhex("FFFFFFA00FFFFFFF"))
