"""The shipped units under a real systemd, on a gateway that is set up as docs/installing.md says.

The collector and its Mosquitto, with mutual TLS, run on the host. The tests are the steps of one
gateway's life, and share it.
"""

import base64
import json
import subprocess
import threading
import time

import pytest

from odolake_agent.live import run_live
from odolake_sim.obd.ecu import Ecu
from odolake_sim.obd.elm import Elm327
from odolake_sim.obd.elm_bus import VehicleBus
from odolake_sim.obd.serve import serve_tcp
from odolake_sim.obd.state import EngineState
from odolake_wire.samples import Name, Sample, Samples
from tests.agent.standin import FIX, agent_config
from tests.field.brokers import mosquitto_on
from tests.field.installs import run
from tests.field.machine import BROKER_HOST, PATIENCE_S
from tests.parts import BIN, Process, free_port, wait_until

pytestmark = [pytest.mark.field, pytest.mark.timeout(900)]

AGENT = "/opt/odolake/bin/odolake-agent"
# Sends a truck's engine speed, given the interface and the rpm, without the cost of an import.
SEND = """python3 -Sc 'import socket, struct, sys
link = socket.socket(socket.AF_CAN, socket.SOCK_RAW, socket.CAN_RAW); link.bind((sys.argv[1],))
link.send(struct.pack("<IB6xH3x", 0x8CF00400, 8, int(sys.argv[2]) * 8))'"""


class Cloud:
    def __init__(self, folder):
        self.folder = folder

    def odolake(self, *arguments):
        return run(BIN / "odolake", *arguments, cwd=self.folder)

    def await_values(self, where, meanwhile=lambda: None):
        def values():
            meanwhile()
            time.sleep(2)  # each look starts a program
            query = f"select value from signals where {where} order by time"
            return json.loads(self.odolake("sql", "acme", query, "--format", "json"))

        return [row["value"] for row in wait_until(values, where, PATIENCE_S / 2)]

    def await_rpm(self, machine, sent_on, read_on, rpm):
        where = f"source = '{read_on}/00' and message = 'EEC1' and value = {rpm}"
        self.await_values(where, lambda: machine.run(f"{SEND} {sent_on} {rpm}"))


class Trial:
    """A source for a trial run that has no link, and so leaves a spool in the device's folder."""

    name = "trial"

    def __init__(self):
        self.done = threading.Event()

    def run(self, sink, stop):
        sink.add_samples(Samples.of([Sample(sink.now_us(), Name("trial", "Bench", "Volts"), 12)]))
        self.done.set()
        stop.wait()


@pytest.fixture(scope="module")
def cloud(machine, tmp_path_factory):
    cloud, port = Cloud(tmp_path_factory.mktemp("cloud")), free_port()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ODOLAKE_HOME", str(cloud.folder / "home"))
        ports = "--port", machine.broker_port, "--collector-port", port
        cloud.odolake("broker", "init", BROKER_HOST, "--out", "broker", *ports)
        cloud.odolake("tenant", "add", "acme")
        sources = "--can", "can0", "--can", "vcan0", "--obd", "auto", "--gnss", "gpsd"
        cloud.odolake("device", "add", "acme", "van-1", *sources, "--out", "van-1")
        broker = mosquitto_on(cloud.folder / "broker", port)
        collector = Process(
            [BIN / "odolake", "collect", "--no-upkeep"], cloud.folder / "log"
        ).start()
        yield cloud
        collector.kill()
        broker.kill()


@pytest.fixture(scope="module")
def installed(machine, cloud):
    """What `install` printed. There is no OBD-II adapter yet, no gpsd, and no frame on any bus."""
    config = cloud.folder / "van-1/agent.toml"  # on a busy host, the first probe may time out
    config.write_text(config.read_text().replace("[obd]", "[obd]\nprobe_every_s = 10"))
    trial = Trial()
    run_live(agent_config(free_port()), config.parent, [trial], trial.done)
    archive = subprocess.check_output(["tar", "-cz", "van-1"], cwd=cloud.folder)
    machine.run(f"echo {base64.b64encode(archive).decode()} | base64 -d | tar -xzC /root")
    return machine.run(f"umask 077; {AGENT} install /root/van-1 --bitrate can0=250000")


def show(machine, name):
    return machine.run(f"systemctl show odolake-agent --value --property {name}")


def doctor(machine, wait_s):
    status, output = machine.attempt(f"{AGENT} doctor --json --wait {wait_s}")
    findings = json.loads(output)
    assert status == any(each["result"] == "fail" for each in findings)
    return {(each["check"], each["result"]): each for each in findings}


def test_one_command_starts_a_confined_service(machine, installed):
    assert "can0: 250000 bit/s, listen-only" in installed and "is running" in installed
    machine.run("systemd-analyze verify --recursive-errors=no odolake-agent.service")
    process = machine.run(f"cat /proc/{show(machine, 'MainPID')}/status")
    assert f"Uid:\t{machine.run('id -u odolake')}\t" in process
    for line in ("CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"):
        assert line in process
    assert machine.attempt("runuser -u nobody cat /etc/odolake/agent.toml")[0]
    assert machine.attempt("runuser -u odolake touch /etc/odolake/agent.toml")[0]
    score = machine.run("systemd-analyze security odolake-agent.service | tail -1")
    assert float(score.partition("service: ")[2].split()[0]) <= 2.5
    can0 = machine.run("ip -details link show can0")
    for words in ("<LISTEN-ONLY>", "bitrate 250000", "restart-ms 100", "state UP"):
        assert words in can0


def test_what_a_trial_run_left_unsent_is_sent(cloud, installed):
    assert "has moved to /var/lib/odolake" in installed
    assert cloud.await_values("source = 'trial'") == [12]


def test_the_doctor_names_what_is_missing(machine, cloud, installed):
    cloud.await_values("signal = 'starts'")
    found = doctor(machine, wait_s=2)
    assert "no OBD-II adapter" in found["adapter", "fail"]["found"]
    assert "ignition" in found["bus", "warn"]["remedy"]
    assert "no GNSS receiver" in found["gnss", "fail"]["found"]
    assert {(check, "ok") for check in ("agent", "clock", "disk", "broker", "key")} <= found.keys()


@pytest.fixture(scope="module")
def adapter(machine, installed):
    """An ELM327 on USB, plugged in after the service has started."""
    ecu = Ecu(lambda _: EngineState(speed_kmh=42))
    with serve_tcp(Elm327(VehicleBus([ecu], 6, 0.0, transmissions=None))) as url:
        address = {"type": "inet", "data": {"host": "127.0.0.1", "port": url.rpartition(":")[2]}}
        backend = {"type": "socket", "data": {"addr": address, "server": False, "nodelay": True}}
        machine.control("chardev-add", id="elm", backend=backend)
        machine.control("device_add", driver="usb-serial", chardev="elm")
        yield


def test_a_late_usb_adapter_gpsd_and_both_buses_reach_the_lake(machine, cloud, adapter):
    machine.run("systemd-run gpsd --foreground --nowait --readonly --speed 9600 /dev/ttyS1")
    assert set(cloud.await_values("message = 'OBD_0D'")) == {42}
    latitudes = cloud.await_values("source = 'gnss' and signal = 'Latitude'")
    assert latitudes[0] == pytest.approx(FIX["Latitude"], abs=0.01)
    machine.run("ip link set can1 up type can bitrate 250000")
    cloud.await_rpm(machine, "can1", "can0", 1001)
    cloud.await_rpm(machine, "vcan0", "vcan0", 1002)
    # The gateway's own clock is far behind, and the rows are not.
    assert int(machine.run("date +%s")) < time.time() - 86_400
    cloud.await_values(f"value = 1002 and abs(epoch(time) - {time.time()}) < {PATIENCE_S}")
    assert show(machine, "NRestarts") == "0"


def test_the_watchdog_restarts_an_agent_that_hangs(machine, cloud, adapter):
    hung = show(machine, "MainPID")
    machine.run(f"kill -STOP {hung}")
    machine.wait_for("systemctl show odolake-agent --property NRestarts | grep =1")
    machine.wait_for("systemctl is-active odolake-agent")
    assert "Watchdog timeout" in machine.run("journalctl --unit odolake-agent")
    assert show(machine, "MainPID") not in (hung, "0")
    cloud.await_rpm(machine, "vcan0", "vcan0", 1003)


def test_all_comes_back_after_a_power_cut(machine, cloud, adapter):
    machine.cut_power()
    machine.wait_for("systemctl is-active odolake-agent")
    machine.wait_for("ip -details link show can0 up | grep 'bitrate 250000'")
    cloud.await_rpm(machine, "vcan0", "vcan0", 1004)


def test_installing_again_with_bluetooth_another_disk_and_a_shutdown(machine, installed):
    machine.run(
        """cd /root/van-1
        sed -i 's|^port = "auto"|port = "/dev/rfcomm0"|' agent.toml
        sed -i '/^.spool.$/a folder = "/mnt/card/spool"' agent.toml"""
    )
    said = machine.run(f"{AGENT} install /root/van-1 --bluetooth 00:1d:a5:68:98:8b")
    assert "can0: 250000 bit/s" in said
    machine.wait_for("test -s /mnt/card/spool/spool.acme.van-1.db")
    # There is no radio, and that is all that stops it: the sandbox lets it open the device.
    machine.wait_for("journalctl --unit odolake-agent | grep 'rfcomm0.*No route to host'")

    machine.run(
        """cd /etc/odolake
        sed -i 's|/dev/rfcomm0|vcan0|; /probe_every_s/d' agent.toml
        sed -i '/^.parked.$/a shutdown_after_minutes = 0.05' agent.toml
        sed -i '/^.parked.$/a shutdown_command = ["systemctl", "poweroff"]' agent.toml"""
    )
    machine.run(f"{AGENT} install /etc/odolake")
    wait_until(lambda: not machine.qemu.running, "the gateway to switch itself off", PATIENCE_S / 2)
    assert "Power down" in machine.qemu.output
