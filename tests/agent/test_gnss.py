import itertools
import os
import select
import shutil
import termios
import threading
from contextlib import closing

import pytest
import serial

from odolake_agent.sources import receiver
from odolake_agent.sources.gnss import FixTaker, GnssSource
from odolake_dbc.nmea import Fix
from odolake_sim.nmea import serve_receiver, timed
from odolake_wire.agent_config import Gnss
from odolake_wire.errors import OdolakeError
from tests.agent.standin import FIX, START_US, FakeSystem, capture_of, running
from tests.parts import Process, free_port, wait_until

GPSD = shutil.which("gpsd", path=f"{os.environ['PATH']}:/usr/sbin")


@pytest.fixture(autouse=True)
def ports(monkeypatch):
    """What `auto` finds: never this computer's own gpsd or ports."""
    found = []
    monkeypatch.setattr(receiver, "GPSD_URL", f"gpsd://127.0.0.1:{free_port()}")
    monkeypatch.setattr(receiver, "serial_ports", lambda: found)
    monkeypatch.setattr(receiver, "LISTEN_S", 0.3)
    return found


def a_fix_through(settings):
    sink, counters = capture_of()
    with running(lambda stop: GnssSource(settings).run(sink, stop)) as reading:
        wait_until(lambda: counters.peek().get("samples_seen", 0) > 30 or reading.done())
    assert sink.last_motion_us()
    return {row.name.signal: row.value for row in sink.take().samples.rows()}


def test_auto_finds_port_and_baud_and_leaves_adapters_alone(ports):
    ptys = [os.openpty() for _ in range(3)]
    configured, in_use, idle = (os.ttyname(theirs) for _, theirs in ptys)
    with (
        serial.Serial(in_use, 115200, exclusive=True),
        serve_receiver(timed(itertools.repeat(FIX)), baud=38400, rate_hz=50) as port,
    ):
        before = [termios.tcgetattr(theirs) for _, theirs in ptys[:2]]
        ports += [configured, in_use, idle, port]
        with closing(receiver.find_receiver(Gnss(), configured, threading.Event())) as found:
            assert (found.link.port, found.link.baudrate) == (port, 38400)
        assert [termios.tcgetattr(theirs) for _, theirs in ptys[:2]] == before
        assert select.select([ours for ours, _ in ptys], [], [], 0)[0] == []
        assert a_fix_through(Gnss(port=port, baud=38400)) == pytest.approx(FIX, rel=2e-5)
    for descriptor in itertools.chain(*ptys):
        os.close(descriptor)


def test_no_receiver_names_the_remedy():
    with pytest.raises(OdolakeError, match=r"no GNSS receiver.*gnss\.port"):
        receiver.find_receiver(Gnss(), None, threading.Event())


@pytest.mark.skipif(not GPSD, reason="gpsd is not installed")
def test_through_a_real_gpsd(tmp_path, monkeypatch):
    port = free_port()
    monkeypatch.setattr(receiver, "GPSD_URL", f"gpsd://127.0.0.1:{port}")
    with serve_receiver(timed(itertools.repeat(FIX)), rate_hz=10) as device:
        gpsd = Process([GPSD, "-N", "-n", "-b", "-S", port, device], tmp_path / "gpsd.log", port)
        try:
            gpsd.start()
            assert a_fix_through(Gnss()) == pytest.approx(FIX, rel=2e-5)
        finally:
            gpsd.kill()


def test_fixes_set_the_clock_keep_their_spacing_and_one_fast_fix_is_no_motion():
    system = FakeSystem()
    sink, _ = capture_of(system)
    taker, now_us = FixTaker(sink), system.now_us
    for second, (late_us, speed) in enumerate([(0, 0), (300_000, 30), (100_000, 1)]):
        time_us = now_us + second * 10**6
        taker.take([Fix(START_US + time_us, {"Speed": speed}, time_us + late_us)])
    assert (sink.take().samples.time_us - now_us).tolist() == pytest.approx([0, 1e6, 2e6], abs=1000)
    assert sink._clock.trusted.offset_us == START_US
    assert sink.last_motion_us() is None
