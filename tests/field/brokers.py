"""A Mosquitto that runs on what `odolake broker init` wrote, and plain clients for it."""

import getpass
import time

from odolake_collector.home import Home
from odolake_wire.agent_config import AgentConfig
from odolake_wire.settings import load_settings
from tests.parts import MOSQUITTO, Process, free_port


def mosquitto_on(folder, port):
    """As this user, since root's Mosquitto would otherwise become one who cannot read the key."""
    with (folder / "mosquitto.conf").open("a") as conf:
        conf.write(f"user {getpass.getuser()}\n")
    command = [MOSQUITTO, "-c", folder / "mosquitto.conf"]
    return Process(command, folder.with_name("mosquitto.log"), port).start()


class OwnBroker:
    def __init__(self, fleet, under):
        self.fleet, self.folder = fleet, under / "broker"
        self._ports = free_port(), free_port()
        self.vehicle_url = f"mqtts://localhost:{self._ports[0]}"
        self.collector_url = f"mqtts://127.0.0.1:{self._ports[1]}"

    def __enter__(self):
        self._start()
        return self

    def __exit__(self, *_):
        self.process.kill()

    def restart(self):
        self.process.stop()
        return self._start()

    def gateway(self, device):
        folder = self.folder.with_name(device)
        self.fleet.run("device", "add", self.fleet.name, device, "--out", folder)
        return folder

    def client_of(self, folder, client_id=""):
        return Client(load_settings(folder / "agent.toml", AgentConfig).broker, folder, client_id)

    def device(self, name, client_id=""):
        return self.client_of(self.gateway(name), client_id)

    def collector(self):
        home = Home.open(self.fleet.home.folder)
        return Client(home.broker, home.folder)

    def _start(self):
        ports = "--port", self._ports[0], "--collector-port", self._ports[1]
        said = self.fleet.run("broker", "init", "localhost", *ports, "--out", self.folder)
        self.process = mosquitto_on(self.folder, self._ports[1])
        return said


class Client:
    """Each call returns once the broker has confirmed it, or raises OSError."""

    def __init__(self, broker, folder, client_id=""):
        self._broker, self._client = broker, broker.client(client_id, folder)
        self._heard, self._subscribed = set(), set()
        self._client.on_message = lambda _c, _d, message: self._heard.add(message.payload)
        self._client.on_subscribe = lambda _c, _d, mid, *_: self._subscribed.add(mid)

    def __enter__(self):
        self._client.connect(self._broker.host, self._broker.port)
        self._until(self._client.is_connected)
        return self

    def __exit__(self, *_):
        self._client.disconnect()

    def subscribe(self, *filters):
        _, mid = self._client.subscribe([(each, 0) for each in filters])
        self._until(lambda: mid in self._subscribed)

    def publish(self, topic, payload):
        self._until(self._client.publish(topic, payload, qos=1).is_published)

    def heard_until(self, payload):
        self._until(lambda: payload in self._heard)
        return self._heard

    def _until(self, condition):
        deadline_s = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline_s, "the broker is silent"
            if self._client.loop(0.1):
                raise ConnectionError("the broker closed the connection")
