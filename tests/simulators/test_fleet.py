import re

from click.testing import CliRunner

from odolake_sim.cli import main
from odolake_sim.fleet.air import Air, Weather
from odolake_wire.broker import Broker
from tests.collector.harness import Fleet


def simulate(home, *arguments):
    arguments = ["fleet", *map(str, arguments)]
    return CliRunner().invoke(main, arguments, env={"ODOLAKE_HOME": str(home.folder)})


def carried(weather, seed=1):
    air, arrived = Air(weather, seed), []
    for number in range(2000):
        air.advance(number / 100, 100)
        air.carry(arrived.append, number)
    air.advance(1000, 10_000)
    return arrived


def test_the_air_drops_repeats_and_reorders_as_it_is_told():
    assert carried(Weather()) == list(range(2000))
    assert carried(Weather(outage_at_s=5, outage_s=10)) == [*range(500), *range(1500, 2000)]
    bad = Weather(drop=0.1, repeat=0.2, delay_s=0.5)
    arrived = carried(bad)
    assert 1750 < len(set(arrived)) < 1850
    assert 300 < len(arrived) - len(set(arrived)) < 420
    assert arrived != sorted(arrived)
    assert arrived == carried(bad) != carried(bad, seed=2)


def test_a_fleet_on_a_bad_link_is_stored_once(tmp_path, mosquitto, spawn):
    home = Fleet.at(tmp_path, broker=Broker(url=f"mqtt://127.0.0.1:{mosquitto.port}")).home
    spawn("odolake", "collect", "--no-upkeep", env={"ODOLAKE_HOME": str(home.folder)})
    weather = "--drop", 0, "--repeat", 0.5, "--outage", 5, 4
    result = simulate(home, "--vehicles", 40, "--seconds", 5, *weather)
    assert result.exit_code == 0, result.output
    assert re.search(r"40 batches in \d+ messages, with 2,400 values", result.output)
    rows = Fleet(home, "simulated").rows()
    assert (
        len({(row["vehicle"], row["message"], row["signal"], row["time"]) for row in rows}) == 2400
    )
    assert len(rows) == 2400


def test_it_keeps_out_of_real_tenants_and_real_brokers(tmp_path):
    real = Fleet.at(tmp_path, location="exact")
    assert "has real devices" in simulate(real.home, "acme").output
    real.run("broker", "init", "localhost", "--out", tmp_path / "broker")
    assert "a home of its own" in simulate(real.home).output
    assert [tenant.name for tenant in real.home.vault.tenants()] == ["acme"]
    assert len(real.home.vault.devices("acme")) == 1
