"""The watchdog is fed while the agent gets on, however idle, and not while it is stuck."""

import os
import socket
import threading

import pytest

from odolake_agent.live import run_live, sources_of
from odolake_agent.notify import Pulse
from odolake_agent.recorder import Recorder
from odolake_wire.agent_config import CanBus, Gnss
from odolake_wire.obd_config import Obd
from tests.agent.standin import agent_config, running
from tests.parts import wait_until

PERIOD_S = 0.8


class Systemd:
    def __init__(self, link):
        self.link = link

    def fed(self, within_s=60):
        self.link.settimeout(within_s)
        try:
            return "WATCHDOG=1" in self.link.recv(4096).decode().splitlines()
        except TimeoutError:
            return False

    def await_hunger(self):
        wait_until(lambda: not self.fed(PERIOD_S), "the feeding to stop")


@pytest.fixture
def systemd(tmp_path, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
        link.bind("")  # an abstract address, which the kernel picks
        monkeypatch.setenv("NOTIFY_SOCKET", "@" + link.getsockname()[1:].decode())
        monkeypatch.setenv("WATCHDOG_USEC", str(round(PERIOD_S * 1e6)))
        yield Systemd(link)


def agent(folder, sources=()):
    return running(lambda stop: run_live(agent_config(), folder, sources, stop))


def test_a_silent_bus_missing_devices_and_no_link_are_no_hang(systemd, tmp_path):
    config = agent_config(
        can=(CanBus(channel="silent", interface="virtual"),),
        obd=Obd(port=str(tmp_path / "no-adapter")),
        gnss=Gnss(port=str(tmp_path / "no-receiver")),
    )
    with agent(tmp_path, sources_of(config)):
        assert systemd.link.recv(4096).startswith(b"READY=1\n")
        assert all(systemd.fed() for _ in range(8))  # several periods' worth
        assert "NOTIFY_SOCKET" not in os.environ


def test_a_source_that_is_stuck_in_its_driver_starves_the_watchdog(systemd, tmp_path, caplog):
    freed = threading.Event()

    class Stuck:
        name = "can7"

        def run(self, sink, stop):
            freed.wait()
            stop.wait()

    with agent(tmp_path, [Stuck()]):
        try:
            assert systemd.fed()
            wait_until(lambda: "can7: stuck" in caplog.text)
            systemd.await_hunger()
        finally:
            freed.set()
        assert systemd.fed()


def test_a_spool_that_is_stuck_starves_the_watchdog(systemd, tmp_path, monkeypatch):
    card_works, step = threading.Event(), Recorder.step
    monkeypatch.setattr(Recorder, "step", lambda *a, **k: card_works.wait() and step(*a, **k))
    card_works.set()
    with agent(tmp_path):
        try:
            assert systemd.fed()
            card_works.clear()
            systemd.await_hunger()
        finally:
            card_works.set()
        assert systemd.fed()


def test_a_long_pause_between_tries_is_no_hang():
    pulse = Pulse()
    waiting = threading.Thread(target=pulse.wait)
    waiting.start()
    pulse.is_set()
    assert pulse.stuck(threading.current_thread(), for_s=-1)
    assert not pulse.stuck(waiting, for_s=-1)
    pulse.set()
    waiting.join()
