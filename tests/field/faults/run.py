"""A seeded run of faults against real processes: gateways, Mosquitto, a collector and S3.

The seed fixes the faults, their order and the pauses; the machine decides where each one lands.
A reboot is a kill and a new boot clock. It is no power cut: what the kernel had is kept.
"""

import contextlib
import json
import random
import resource
import signal
import subprocess
import sys
import threading
import time
from collections import Counter

from odolake_agent.clock import SystemTime
from odolake_agent.spool.page import PAGE_BYTES
from odolake_sim.link import BadLink
from odolake_wire.broker import Broker
from tests.collector.harness import Fleet
from tests.field.faults import s3
from tests.field.faults.account import Account, Truth
from tests.parts import BIN, ROOT, Process, free_port, mosquitto_process, wait_until

DEVICES = ("van-one", "van-two")
OTHER_FAULTS = (
    *("gateway killed", "gateway rebooted", "collector killed", "broker killed"),
    *("link cut", "disk full", "clock jump", "spool at its cap", "boot with no time"),
)
FAULTS = (*OTHER_FAULTS, *s3.FAULTS)
_PATIENCE_S = 300


class Gateway:
    def __init__(self, folder):
        self.folder, self.truth = folder, Truth()
        self._spare = _waiting_gateway()
        self.boot()

    def boot(self):
        self._booted_us = SystemTime().boot_us()
        self.start()

    def start(self):
        self.popen, self._spare, self.log = self._spare, _waiting_gateway(), []
        step = len(self.truth.times_us)
        with self.popen.stdin as arguments:
            print(json.dumps([str(self.folder), step, self._booted_us]), file=arguments)
        self._reader = threading.Thread(target=self._read)
        self._reader.start()
        self._await_step(step)

    def await_spooling(self):
        self._await_step(len(self.truth.times_us))

    def fill_disk(self, full):
        """As on a full card, the kernel refuses writes but for the tally's one page."""
        limit = PAGE_BYTES if full else resource.RLIM_INFINITY
        resource.prlimit(self.popen.pid, resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))

    def kill(self):
        self.truth.kills += 1
        self.end(signal.SIGKILL)

    def end(self, how):
        self.popen.send_signal(how)
        status = self.popen.wait(_PATIENCE_S)
        self._reader.join()
        return status

    def close(self):
        self.end(signal.SIGKILL)
        with self._spare:
            self._spare.kill()

    def _await_step(self, step):
        wait_until(lambda: step in self.truth.times_us or self.popen.poll() is not None, "a step")
        assert self.popen.poll() is None, "".join(self.log)

    def _read(self):
        with self.popen.stdout as lines:
            for line in lines:
                if line.startswith('["'):
                    self.truth.hear(json.loads(line))
                else:
                    self.log.append(line)


def _waiting_gateway():
    # Pipes, since a full disk would stop a file.
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    command = [sys.executable, "-m", "tests.field.faults.gateway"]
    return subprocess.Popen(command, cwd=ROOT, text=True, **pipes)


class Field:
    def __init__(self, folder, bucket, s3_port, stack):
        self._broker = broker = mosquitto_process(folder, free_port()).start()
        stack.callback(broker.kill)
        self._link = stack.enter_context(BadLink(broker.port))
        self.s3 = stack.enter_context(s3.FaultyS3(s3_port))
        self.fleet = fleet = Fleet.at(
            folder,
            bucket,
            devices=DEVICES,
            broker=Broker(url=f"mqtt://127.0.0.1:{self._link.port}"),
        )
        env = {
            "ODOLAKE_HOME": str(fleet.home.folder),
            "ODOLAKE_BROKER_URL": f"mqtt://127.0.0.1:{broker.port}",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.s3.port}",
        }
        command = [BIN / "odolake", "collect"]
        self._collector = Process(command, folder / "collector.log", env=env).start()
        stack.callback(self._collector.kill)
        self.gateways = []
        for name in DEVICES:
            fleet.run("device", "add", fleet.name, name, "--out", folder / name)
            self.gateways.append(gateway := Gateway(folder / name))
            stack.callback(gateway.close)

    def strike(self, fault, chance):
        gateway = chance.choice(self.gateways)
        if fault in s3.FAULTS:
            self.s3.coming.append((fault, chance.random() < 0.5))
        elif fault in ("gateway killed", "gateway rebooted"):
            gateway.kill()
            (gateway.start if fault == "gateway killed" else gateway.boot)()
        elif fault == "boot with no time":
            self._link.cut()
            gateway.kill()
            gateway.boot()
            gateway.await_spooling()
            gateway.kill()
            self._link.restore()
            gateway.boot()
        elif fault == "spool at its cap":
            gateway.popen.send_signal(signal.SIGUSR2)
            gateway.await_spooling()
        elif fault in ("collector killed", "broker killed"):
            victim = self._collector if fault == "collector killed" else self._broker
            victim.kill()
            victim.start()
        elif fault == "link cut":
            self._link.cut()
            time.sleep(chance.uniform(0, 0.5))
            self._link.restore()
        elif fault == "disk full":
            gateway.fill_disk(True)
            gateway.await_spooling()
        else:
            gateway.popen.send_signal(signal.SIGUSR1)

    def recover(self):
        """Until every S3 fault has struck and data flows, so that the next ones hit live work."""
        for gateway in self.gateways:
            gateway.fill_disk(False)
        wait_until(lambda: self._supervise() or not self.s3.coming, "S3's faults", _PATIENCE_S)
        commits = self.s3.commits
        wait_until(lambda: self._supervise() or self.s3.commits > commits, "a commit", _PATIENCE_S)

    def _supervise(self):
        """A collector that cannot read its vault as it starts exits, and is started again."""
        if not self._collector.running:
            self._collector.start()


def run_faults(folder, bucket, s3_port, count, seed, say=lambda news: None):
    chance = random.Random(seed)
    faults = []
    while len(faults) < count:
        faults += chance.sample(FAULTS, len(FAULTS))
    with contextlib.ExitStack() as stack:
        field = Field(folder, bucket, s3_port, stack)
        field.recover()
        for number, fault in enumerate(faults[:count], 1):
            time.sleep(chance.uniform(0, 0.2))
            field.strike(fault, chance)
            if chance.random() < 0.15 or number == count:
                field.recover()
            say(number)
        for gateway in field.gateways:
            assert gateway.end(signal.SIGTERM) == 0, "".join(gateway.log)
    struck = Counter(fault for fault in faults[:count] if fault in OTHER_FAULTS) + field.s3.struck
    account, rows = Account(struck), field.fleet.rows()
    for name, gateway in zip(DEVICES, field.gateways, strict=True):
        vehicle = field.fleet.pseudonym(name)
        account.add(gateway.truth, [row for row in rows if row["vehicle"] == vehicle])
    return account
