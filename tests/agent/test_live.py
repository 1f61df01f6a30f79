"""The whole agent, on real clocks, against a real broker."""

import itertools
import sqlite3
import threading
import time
from contextlib import closing

from odolake_agent.clock import Clock, SystemTime
from odolake_agent.live import run_live
from odolake_agent.spool.page import Page
from odolake_agent.spool.place import spool_path
from odolake_agent.status import describe, read_status
from odolake_sim.nmea import serve_receiver, timed
from odolake_wire.agent_config import Gnss
from odolake_wire.frames import Frame, Frames
from odolake_wire.messages import TimeReply
from odolake_wire.names import GNSS, HEALTH
from odolake_wire.seal import Kind
from tests.agent.standin import FIX, START_US, agent_config, running, write_config
from tests.parts import wait_until


class NeverSynchronized(SystemTime):
    def synchronized(self):
        return False


class Burst:
    name = "burst"

    def run(self, sink, stop):
        self.time_us = sink.now_us() - 5_000_000
        sink.add_frames(Frames.of([Frame(self.time_us, "can0", 1, b"x")]))
        stop.wait()


def test_nothing_is_sent_until_the_collector_echoes_a_nonce_with_the_time(tmp_path, collector):
    config, source, clock = agent_config(collector.port), Burst(), Clock(NeverSynchronized())
    path = spool_path(config, tmp_path)
    collector.utc_us = lambda: None
    with running(lambda stop: run_live(config, tmp_path, [source], stop, clock)):
        wait_until(lambda: collector.time_requests)
        collector.send(Kind.TIME_REPLY, TimeReply(b"from last week", START_US * 2))
        wait_until(lambda: "1 batches, for a trusted time" in describe(read_status(path)))
        assert collector.deliveries == []
        collector.utc_us = lambda: START_US + clock.now_us()
        [frame] = wait_until(collector.frames)
    assert abs(frame.time_us - START_US - source.time_us) < 10_000_000
    assert read_status(path)["spool"]["batches"] == 0


def test_sigterm_with_no_link_loses_nothing(tmp_path, mosquitto, collector, spawn):
    sent = itertools.count()
    track = ({**FIX, "Altitude": number} for number in sent)
    mosquitto.kill()
    with serve_receiver(timed(track), rate_hz=20) as port:
        config = write_config(tmp_path, mosquitto.port, gnss=Gnss(port=port, baud=9600))
        agent = spawn("odolake-agent", "run", "--config", config)
        wait_until(lambda: "recording as acme.van-1" in agent.output)
        path = spool_path(agent_config(), tmp_path)
        wait_until(lambda: b"samples_seen" in (Page(path.with_suffix(".tally")).read() or b""))
        assert agent.stop() == 0
    seen = read_status(path)["counters"]["samples_seen"]

    mosquitto.start()
    with running(lambda stop: run_live(agent_config(mosquitto.port), tmp_path, [], stop)):
        wait_until(lambda: len(collector.samples(GNSS)) == seen)
    fixes = [row for row in collector.samples(GNSS) if row.name.signal == "Altitude"]
    assert [row.value - fixes[0].value for row in fixes] == list(range(len(fixes)))
    assert abs(fixes[-1].time_us / 1e6 - time.time()) < 120
    health = collector.samples(HEALTH)
    assert sum(row.value for row in health if row.name.signal == "samples_seen") == seen
    assert not {row.name.signal for row in health} & {"samples_unsaved", "unclean_stops"}


def test_after_sigkill_the_tally_in_the_runtime_folder_counts_the_open_batch(
    tmp_path, spawn, monkeypatch
):
    (runtime := tmp_path / "run").mkdir()
    monkeypatch.setenv("RUNTIME_DIRECTORY", str(runtime))
    path = spool_path(agent_config(), tmp_path)
    page = Page(runtime / path.with_suffix(".tally").name)
    with serve_receiver(timed(itertools.repeat(FIX)), rate_hz=20) as port:
        config = write_config(tmp_path, gnss=Gnss(port=port, baud=9600))
        agent = spawn("odolake-agent", "run", "--config", config)
        wait_until(lambda: b"samples_seen" in (page.read() or b""))
        agent.kill()
    (stop := threading.Event()).set()
    run_live(agent_config(), tmp_path, [], stop)
    counters = read_status(path)["counters"]
    with closing(sqlite3.connect(path)) as spool:
        (spooled,) = spool.execute("SELECT sum(rows) FROM batches").fetchone()
    assert counters["samples_seen"] == spooled + counters.get("samples_unsaved", 0) > 0
    assert counters["unclean_stops"] == 1
