"""Whenever the agent ends, each row and each count is in the spool, acknowledged or counted."""

import random
import shutil
from collections import Counter

import pytest

from odolake_agent.clock import Clock
from odolake_agent.counters import Counters
from odolake_agent.recorder import Recorder
from odolake_agent.spool import reserve
from odolake_agent.spool import spool as spool_module
from odolake_agent.spool.spool import Spool
from odolake_agent.spool.store import Store
from odolake_agent.spool.tally import Tally
from odolake_wire.agent_config import Obd
from odolake_wire.codec import unpack
from odolake_wire.frames import Frame, Frames
from odolake_wire.names import HEALTH
from odolake_wire.samples import Name, Sample, Samples
from tests.agent.standin import agent_config, synchronized


class Killed(BaseException):
    pass


class Gateway:
    """`lake` sums the health rows that were acknowledged, and counts the others as `samples`."""

    def __init__(self, folder, max_bytes=10**9):
        self.folder, self.max_bytes, self.system = folder, max_bytes, synchronized()
        self.made, self.lake, self.chance = Counter(), Counter(), random.Random(0)
        self.start()

    def start(self):
        (runtime := self.folder / "run").mkdir(exist_ok=True)
        counters, config = Counters(), agent_config(obd=Obd())
        self.spool = Spool(self.folder / "spool.db", self.max_bytes, counters, runtime)
        self.recorder = Recorder(config, Clock(self.system), self.spool, counters)

    def kill(self):
        self.spool._card.close()
        self.start()

    def lose_memory(self):
        shutil.rmtree(self.folder / "run")

    def read(self, count=3):
        now_us, sink = self.system.now_us, self.recorder.capture
        frames = (Frame(now_us, "can0", 1, self.chance.randbytes(8)) for _ in range(count))
        sink.add_frames(Frames.of(frames))
        sink.add_samples(Samples.of([Sample(now_us, Name("app", "Cabin", "Heat"), 1)]))
        self.made.update(frames=count, samples=1)

    def flush(self):
        self.recorder.step(flush=True)

    def name_vehicle(self):
        self.recorder.capture.set_vin("VIN")

    def fill_card(self, full=True):
        self.spool._card.store.db.execute(f"PRAGMA query_only = {full}")

    def send(self, limit=10_000):
        for key, _ in self.spool.ready(limit):
            for row in unpack(self.spool.get(key).packed).samples.rows():
                self.lake[row.name.signal if row.name.message == HEALTH else "samples"] += row.value
            self.spool.delete([key])

    def finish(self):
        self.name_vehicle()
        self.spool.max_bytes = None
        self.flush()
        self.send()
        return self.lake


def test_a_kill_counts_the_open_batch_and_keeps_the_counts_not_yet_reported(tmp_path):
    gateway = Gateway(tmp_path)
    gateway.read(7)
    gateway.flush()
    gateway.recorder.capture.count("source_errors")
    gateway.read(5)
    gateway.kill()
    gateway.kill()
    lake = gateway.finish()
    assert (lake["frames_seen"], lake["frames_stored"], lake["frames_unsaved"]) == (12, 7, 5)
    assert (lake["samples_seen"], lake["samples"], lake["samples_unsaved"]) == (2, 1, 1)
    assert (lake["unclean_stops"], lake["source_errors"]) == (2, 1)


def test_a_power_cut_is_an_unclean_stop_and_a_torn_page_is_not_believed(tmp_path):
    gateway = Gateway(tmp_path)
    gateway.read(7)
    gateway.flush()
    gateway.read(5)
    page = (tmp_path / "run" / "spool.tally").read_bytes()
    (tmp_path / "spool.tally").write_bytes(page.replace(b":12,", b":92,"))
    gateway.lose_memory()
    gateway.kill()
    lake = gateway.finish()
    assert (lake["frames_seen"], lake["frames_unsaved"], lake["unclean_stops"]) == (7, 0, 1)


def test_switching_off_with_a_full_card_counts_what_was_not_sent_from_memory(tmp_path):
    gateway = Gateway(tmp_path)
    gateway.fill_card()
    gateway.read(7)
    gateway.flush()
    gateway.send()
    gateway.read(5)
    gateway.flush()
    gateway.spool.close()
    gateway.lose_memory()
    gateway.start()
    lake = gateway.finish()
    assert (lake["frames_seen"], lake["frames_stored"], lake["frames_unsaved"]) == (12, 7, 5)
    assert (lake["starts"], lake["unclean_stops"]) == (2, 0)


@pytest.mark.parametrize("seed", range(2))
def test_the_account_is_exact_wherever_a_kill_lands(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(spool_module, "MEMORY_BYTES", 65_000)
    monkeypatch.setattr(reserve, "free_bytes", lambda _: 10**9)
    chance, gateway, fuse = random.Random(seed), Gateway(tmp_path, 80_000), []

    def fused(action):
        def call(*arguments, **options):
            result = action(*arguments, **options)
            if fuse and fuse.pop():
                raise Killed
            return result

        return call

    for owner, name in ((Store, "add"), (Store, "delete"), (Tally, "move"), (Tally, "count_lost")):
        monkeypatch.setattr(owner, name, fused(getattr(owner, name)))
    for _ in range(120):
        gateway.read(chance.choice([3, 900]))
        if chance.random() < 0.3:
            gateway.name_vehicle()
        if chance.random() < 0.3:
            gateway.fill_card(chance.random() < 0.5)
        fuse[:] = [True, *[False] * chance.randrange(25)]
        try:
            gateway.flush()
            fuse.clear()
        except Killed:
            gateway.kill()
        # The collector would know a batch that is sent again; this lake does not.
        if chance.random() < 0.2:
            gateway.fill_card(False)
            gateway.send(4)
    gateway.fill_card(False)
    lake = gateway.finish()
    for kind, stored in (("frames", "frames_stored"), ("samples", "samples")):
        lost = lake[f"{kind}_evicted"] + lake[f"{kind}_unsaved"]
        assert lake[f"{kind}_seen"] == lake[stored] + lost == gateway.made[kind]
    assert lake["frames_evicted"] and lake["frames_unsaved"] and lake["frames_stored"]
