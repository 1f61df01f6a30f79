"""A running collector as its operator sees it, and its settings from the environment."""

import json
import queue

import pytest
from prometheus_client.parser import text_string_to_metric_families

from odolake_collector.home import Config, Home
from odolake_collector.monitoring.endpoints import Listener, fetch
from odolake_wire.broker import Broker
from odolake_wire.errors import OdolakeError, Reason
from tests.collector.harness import Fleet, Running, counting
from tests.field.brokers import Client
from tests.parts import free_port, wait_until


def metrics(listener):
    families = text_string_to_metric_families(fetch(listener, "/metrics")[1] + "\n")
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def start(spawn, fleet, **settings):
    listener = Listener("127.0.0.1", free_port())
    settings |= {"home": fleet.home.folder, "monitor": listener.port, "upkeep": "false"}
    env = {f"ODOLAKE_{name.upper()}": str(value) for name, value in settings.items()}
    return spawn("odolake", "collect", port=listener.port, env=env), listener


def test_metrics_probes_and_logs_follow_what_happens(tmp_path, spawn, mosquitto):
    fleet, broker = Fleet.at(tmp_path), Broker(url=f"mqtt://127.0.0.1:{mosquitto.port}")
    mosquitto.kill()
    collector, listener = start(spawn, fleet, broker_url=broker.url, log_format="json")
    wait_until(lambda: "Connection refused" in collector.output)
    assert fleet.run("health", "--monitor", listener.port) == "ok\n"
    assert "not subscribed" in fleet.run(
        "health", "--monitor", listener.port, "--ready", fails=True
    )
    mosquitto.start()
    wait_until(lambda: fetch(listener, "/readyz") == (200, "ok"))

    topic, sealed = fleet.sealed(counting(0))
    with Client(broker, tmp_path) as client:
        client.publish(topic, sealed[:-1])
        client.publish(topic, sealed)
    wait_until(lambda: metrics(listener).get(("odolake_store_seconds_count", "acme")))
    found = metrics(listener)
    assert found["odolake_batches_total", "acme", "stored"] == 1
    assert found["odolake_values_total", "acme"] == len(fleet.rows()) == 5
    assert found["odolake_refused_total", Reason.BROKEN_SEAL, "acme"] == 1
    assert found["odolake_store_failures_total", "acme"] == 0
    assert "van-one" not in repr(found)

    lake = fleet.home.folder / "lake"
    lake.rename(tmp_path / "gone")
    lake.touch()
    with Client(broker, tmp_path) as client:
        client.publish(*fleet.sealed(counting(1), 1))
    wait_until(lambda: metrics(listener)["odolake_store_failures_total", "acme"] == 1)
    mosquitto.kill()
    wait_until(lambda: fetch(listener, "/readyz")[0] == 503)
    assert fetch(listener, "/healthz")[0] == 200
    assert collector.stop() == 0
    lines = [json.loads(line) for line in collector.output.splitlines()]
    assert [(x["tenant"], x["values"]) for x in lines if "values" in x] == [("acme", 5)]
    assert "no collector answers" in fleet.run("health", "--monitor", listener.port, fails=True)


def test_replicas_and_their_connections_divide_the_shards(tmp_path, spawn, mosquitto):
    broker, names = Broker(url=f"mqtt://127.0.0.1:{mosquitto.port}"), [f"v{n}" for n in range(24)]
    fleet = Fleet.at(tmp_path, devices=names, broker=broker)
    listeners = [start(spawn, fleet, replica=f"{n}/2", connections=n + 1)[1] for n in (1, 2)]
    wait_until(lambda: all(fetch(each, "/readyz")[0] == 200 for each in listeners))
    with Client(broker, tmp_path) as client:
        for number, name in enumerate(names):
            client.publish(*fleet.sealed(counting(number), device=name))

    def stored():
        return [metrics(x).get(("odolake_batches_total", "acme", "stored"), 0) for x in listeners]

    wait_until(lambda: sum(stored()) >= len(names))
    odd = sum(fleet.device(name).shard % 2 for name in names)
    assert stored() == [len(names) - odd, odd]
    assert fleet.values() == list(range(5 * len(names)))


@pytest.mark.parametrize("damaged", ["tenant.json", "devices/van-one.json", "status.json"])
def test_a_tenant_with_damaged_records_holds_up_no_other(tmp_path, damaged, caplog):
    first = Fleet.at(tmp_path)
    first.run("tenant", "add", "zenith")
    last = Fleet(first.home, "zenith")
    last.add("van-one")
    with Running(last) as running:
        counts, gate = running.collector.counts, running.collector.gate
        first.home.vault.documents("acme").put(damaged, b"{")
        last.run("device", "revoke", "zenith", "van-one")
        gate.refresh()
        counts.refused("acme", Reason.MALFORMED)
        running.send(last.sealed(counting(0)))
        assert counts.save(last.home.vault)["zenith"].refused == {Reason.REVOKED: 1}
        assert gate.unreadable == ({"acme"} if damaged != "status.json" else set())
    with pytest.raises(queue.Empty):
        running.published.get_nowait()
    assert "acme: cannot" in caplog.text
    assert "van-one" not in caplog.text


def test_the_environment_comes_before_the_file_and_is_never_saved(tmp_path, monkeypatch):
    Home(tmp_path, Config(lake="of-file", broker=Broker(url="mqtts://a.example"))).save()
    saved = (tmp_path / "odolake.toml").read_text()
    for name, value in {"LAKE": "other", "BROKER_PASSWORD": "secret", "VAULT": ""}.items():
        monkeypatch.setenv(f"ODOLAKE_{name}", value)
    home = Home.open(tmp_path)
    broker = Broker(url="mqtts://a.example", password="secret")
    assert home.config == Config(lake="other", broker=broker)
    home.save()
    assert (tmp_path / "odolake.toml").read_text() == saved
    monkeypatch.setenv("ODOLAKE_BROKER_URL", "mqtt://a.example")
    with pytest.raises(OdolakeError, match=r"ODOLAKE_BROKER_URL.*needs TLS"):
        Home.open(tmp_path)
