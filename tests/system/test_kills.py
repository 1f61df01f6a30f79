"""Every frame is stored exactly once, whatever is killed and whenever."""

import random
import shutil
import signal
import time

import pytest

from odolake_wire.broker import Broker
from tests.collector.harness import SECOND, Fleet, candump, count_frames
from tests.parts import free_port, wait_until
from tests.system.adapter import Adapter


@pytest.fixture
def fleet(tmp_path, mosquitto, monkeypatch):
    fleet = Fleet.at(tmp_path, broker=Broker(url=f"mqtt://127.0.0.1:{mosquitto.port}"))
    fleet.run("device", "add", "acme", "van-one", "--out", tmp_path / "van")
    monkeypatch.setenv("ODOLAKE_HOME", str(fleet.home.folder))
    return fleet


def commits(fleet):
    return len(fleet.home.lake(fleet.tenant).entries("signals/_delta_log"))


@pytest.mark.parametrize(("seed", "collectors"), [(1, 1), (2, 2)])
def test_sigkill_at_seeded_moments(fleet, spawn, mosquitto, tmp_path, seed, collectors):
    chance, count = random.Random(seed), 3000
    log = candump(tmp_path / "drive.log", count_frames(range(count), step_us=5 * SECOND))
    running = [spawn("odolake", "collect", "--no-upkeep") for _ in range(collectors)]
    agent = spawn("odolake-agent", "run", "--config", tmp_path / "van/agent.toml", "--replay", log)
    victims = [agent, mosquitto, *running, agent, running[0]]
    chance.shuffle(victims)
    for victim in victims:
        before = commits(fleet)
        wait_until(lambda before=before: commits(fleet) > before, "a commit")
        time.sleep(chance.uniform(0, 0.6))  # the seeded moment, within one round of commits
        assert agent.running, "the replay ended before every kill had fallen"
        assert victim.kill() == -signal.SIGKILL
        victim.start()
    assert agent.wait(200) == 0, agent.output
    assert fleet.values() == list(range(count))


def test_a_restored_spool_doubles_nothing(fleet, spawn, tmp_path):
    with Adapter() as adapter:
        config = adapter.plug_into(tmp_path / "van/agent.toml")
        agent = spawn("odolake-agent", "run", "--config", config)
        adapter.play(range(100))
        assert agent.stop() == 0, agent.output
        shutil.copytree(tmp_path / "van", tmp_path / "image")
        spawn("odolake", "collect", "--no-upkeep")
        for folder, numbers in (("van", range(100, 200)), ("image", range(200, 300))):
            agent = spawn("odolake-agent", "run", "--config", tmp_path / folder / "agent.toml")
            adapter.play(numbers)
            wait_until(lambda last=numbers[-1]: last in fleet.values())
            assert agent.stop() == 0, agent.output
    assert fleet.values() == list(range(300))


def test_with_no_broker_configured_a_late_device_gets_through(tmp_path, spawn, monkeypatch):
    fleet = Fleet.at(tmp_path, devices=(), embedded_port=free_port())
    monkeypatch.setenv("ODOLAKE_HOME", str(fleet.home.folder))
    collector = spawn("odolake", "collect", port=fleet.home.config.embedded_port)
    fleet.run("device", "add", "acme", "late", "--dbc", fleet.dbc_path, "--out", tmp_path / "van")
    with Adapter() as adapter:
        spawn("odolake-agent", "run", "--config", adapter.plug_into(tmp_path / "van/agent.toml"))
        before_s = time.time()
        adapter.play([7])
        after_s = time.time()
        wait_until(lambda: fleet.values() == [7])
    [row] = [row for row in fleet.rows() if row["signal"] == "Number"]
    assert before_s - 2 < row["time"].timestamp() < after_s + 2
    assert collector.stop() == 0, collector.output
