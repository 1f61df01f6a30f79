import errno
import socket
import struct
import threading

import can
import pytest
from can.interfaces.socketcan import socketcan as peer

from odolake_agent.clock import SystemTime
from odolake_agent.lag import Lag
from odolake_agent.sources import can_bus
from odolake_agent.sources.can_bus import CanSource, read_socket
from odolake_agent.sources.socketcan import SLOTS, BulkReader
from odolake_agent.sources.supervisor import Supervisor
from odolake_wire.agent_config import CanBus
from odolake_wire.errors import OdolakeError
from odolake_wire.frames import BITRATE_SWITCH, ERROR_PASSIVE, EXTENDED, FD, REMOTE
from tests.agent.standin import capture_of, running, udp_pair
from tests.parts import wait_until


def message(can_id, data=b"", extended=False, **more):
    return can.Message(arbitration_id=can_id, data=data, is_extended_id=extended, **more)


MESSAGES = [
    message(0x200, bytes(range(64)), is_fd=True, bitrate_switch=True),
    message(0x123, b"\1\2\3"),
    message(0x123, b"12345678", extended=True),
    message(0x201, b"\7", is_fd=True, error_state_indicator=True),
    message(0x300, None, is_remote_frame=True),
    message(0x004, bytes(8), is_error_frame=True),
]
EXPECTED = [
    (0x200, bytes(range(64)), FD | BITRATE_SWITCH),
    (0x123, b"\1\2\3", 0),
    (EXTENDED | 0x123, b"12345678", 0),
    (0x201, b"\7", FD | ERROR_PASSIVE),
    (0x300, b"", REMOTE),
]


def classic(can_id, data=b"", length=None):
    return struct.pack("=IB3x8s", can_id, len(data) if length is None else length, data)


@pytest.fixture
def pair():
    ours, theirs = udp_pair()
    with ours, theirs:
        yield ours, theirs


def read(reader):
    reader.fill()
    return reader.take()


def test_the_bulk_reader_reads_what_python_can_writes(pair):
    system = SystemTime()
    reader, before_us = BulkReader(pair[0], "can0", system), system.boot_us()
    for each in MESSAGES:
        pair[1].send(peer.build_can_frame(each))
    reading = read(reader)
    assert [row[2:] for row in reading.frames.rows()] == EXPECTED
    assert (reading.error_frames, reading.bus_off, reading.dropped) == (1, False, 0)
    assert before_us - 2000 < reading.frames.time_us.min() < system.boot_us() + 2000
    pair[1].send(classic(1, b"garbage!", length=2))
    assert read(reader).frames.data.tobytes() == b"ga" + bytes(6)


def test_every_frame_is_read_or_counted_as_dropped(pair):
    reader = BulkReader(pair[0], "can0", SystemTime())
    pair[0].setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 20_000)
    readings = []
    for count in (500, 500, 1):
        for _ in range(count):
            pair[1].send(classic(1))
        readings.append(read(reader))
    dropped = sum(each.dropped for each in readings)
    assert dropped > 500
    assert dropped + sum(len(each.frames) for each in readings) == 1001


def test_frames_queued_across_a_step_of_the_wall_clock_keep_their_time(pair):
    class Stepping(SystemTime):
        step_us = 0

        def wall_offset_us(self):
            return super().wall_offset_us() + self.step_us

    system = Stepping()
    reader, before_us = BulkReader(pair[0], "can0", system), system.boot_us()
    pair[1].send(classic(1))
    system.step_us = 10**14
    assert before_us - 2000 < read(reader).frames.time_us[0] < system.boot_us() + 2000


def test_stopping_hands_over_all_that_is_queued_and_probes_are_no_activity(pair):
    (sink, _), stop = capture_of(), threading.Event()
    count = SLOTS + 5 if BulkReader(pair[0], "", SystemTime()).pause_s == 0.1 else 100
    for number in range(count):
        pair[1].send(classic([0x7DF, 0x7E8, EXTENDED | 0x18DB33F1][number % 3]))
    stop.set()
    read_socket(pair[0], "can0", sink, stop)
    assert (len(sink.take()), sink.last_activity_us()) == (count, None)
    pair[1].send(classic(0x100))
    read_socket(pair[0], "can0", sink, stop)
    assert sink.last_activity_us()


def test_bus_off_and_a_downed_interface_are_counted_and_reopened(monkeypatch):
    buses = []

    def create_socket():
        buses.append(udp_pair())
        return buses[-1][0]

    def bind_socket(*_):
        if len(buses) == 2:
            raise OSError(errno.ENETDOWN, "Network is down")

    monkeypatch.setattr(peer, "create_socket", create_socket)
    monkeypatch.setattr(peer, "bind_socket", bind_socket)
    sink, counters = capture_of()
    supervisor = Supervisor([CanSource(CanBus(channel="can0"))], sink)
    with supervisor:
        wait_until(lambda: buses)
        buses[0][1].send(classic(1))
        buses[0][1].send(classic(0x2000_0040, bytes(8)))
        wait_until(lambda: len(buses) == 3)
        buses[2][1].send(classic(2))
        wait_until(lambda: counters.peek()["frames_seen"] == 2)
    assert sink.take().frames.can_id.tolist() == [1, 2]
    assert counters.peek().items() >= {"can_bus_off": 1, "source_errors": 2}.items()
    assert "ip link set can0 up" in supervisor.states()["can0"]


def test_other_interfaces_go_through_recv():
    sink, counters = capture_of()
    with (
        can.Bus("test", "virtual") as ours,
        can.Bus("test", "virtual") as theirs,
        running(lambda stop: can_bus.read_messages(ours, "body", sink, stop)),
    ):
        for each in MESSAGES:
            theirs.send(each)
        assert theirs.recv(0) is None
    rows = sink.take().frames.rows()
    assert [row[2:] for row in rows] == EXPECTED
    assert {row.bus for row in rows} == {"body"}
    assert counters.peek()["can_error_frames"] == 1


def test_an_unknown_interface_lists_the_known():
    with pytest.raises(OdolakeError, match=r"can\.interface.*socketcan"):
        CanSource(CanBus(channel="can0", interface="sockcan"))


def test_a_device_s_times_keep_their_spacing_and_survive_its_reset():
    lag = Lag()
    readings = [(0, 1000), (100, 1150), (200, 1290), (-(10**9), 1400), (10**9, 1500)]
    assert [lag.boot_us(*each) for each in readings] == [1000, 1100, 1200, 1400, 1500]
