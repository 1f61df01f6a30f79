"""A seeded run of faults against real processes: gateways, Mosquitto, a collector and S3.

The seed fixes the faults, their order and the pauses; the machine decides where each one lands.
"""

import contextlib
import random
import resource
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass

from odolake_agent.clock import SystemTime
from odolake_sim.link import BadLink
from odolake_wire import names
from odolake_wire.broker import Broker
from tests.collector.harness import SECOND, Fleet
from tests.field.faults import s3
from tests.parts import BIN, ROOT, Process, free_port, mosquitto_process, wait_until

DEVICES = ("van-one", "van-two")
OTHER_FAULTS = (
    *("gateway killed", "gateway rebooted", "collector killed", "broker killed"),
    *("link cut", "disk full", "clock jump"),
)
FAULTS = (*OTHER_FAULTS, *s3.FAULTS)
_PATIENCE_S = 300
# Half of the longest round trip that the agent takes a time from.
_TIME_WITHIN_US = 10 * SECOND


class Gateway:
    def __init__(self, folder):
        self.folder, self.made = folder, {}  # the true time of each number
        self.in_memory_at_a_kill = set()
        self._safe = 0
        self.boot()

    def boot(self):
        self._booted_us = SystemTime().boot_us()
        self.start()

    def start(self):
        arguments = map(str, (self.folder, len(self.made), self._booted_us))
        command = [sys.executable, "-m", "tests.field.faults.gateway", *arguments]
        # Pipes, since a full disk would stop a file.
        self.popen = subprocess.Popen(
            command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        self._first, self.log = len(self.made), []
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def await_frames(self):
        count = len(self.made)
        wait_until(lambda: len(self.made) > count or self.popen.poll() is not None, "frames")
        assert self.popen.poll() is None, "".join(self.log)

    def fill_disk(self, full):
        """The kernel refuses every write to a file, as it does when the card is full."""
        limit = 0 if full else resource.RLIM_INFINITY
        resource.prlimit(self.popen.pid, resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))

    def end(self, how):
        self.popen.send_signal(how)
        status = self.popen.wait(_PATIENCE_S)
        self._reader.join()
        self.in_memory_at_a_kill.update(range(max(self._safe, self._first), len(self.made)))
        return status

    def _read(self):
        with self.popen.stdout as lines:
            for line in lines:
                match line.split():
                    case ["made", first, end, time_us]:
                        self.made |= dict.fromkeys(range(int(first), int(end)), int(time_us))
                    case ["safe", end]:
                        self._safe = int(end)
                    case _:
                        self.log.append(line)


@dataclass
class Account:
    faults: Counter
    made: int = 0
    stored: int = 0
    lost_from_memory: int = 0  # not yet on the card when the gateway was killed
    counted: int = 0  # as evicted, overflowed or damaged
    lost: int = 0  # any other
    doubled: int = 0
    invented: int = 0
    misdated: int = 0
    estimated: int = 0  # of boots that never learnt the time, and marked so

    @property
    def sound(self):
        return self.lost <= self.counted and not (self.doubled or self.invented or self.misdated)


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
            stack.callback(gateway.end, signal.SIGKILL)
            gateway.await_frames()

    def strike(self, fault, chance):
        gateway = chance.choice(self.gateways)
        if fault in s3.FAULTS:
            self.s3.coming.append((fault, chance.random() < 0.5))
        elif fault in ("gateway killed", "gateway rebooted"):
            gateway.end(signal.SIGKILL)
            (gateway.start if fault == "gateway killed" else gateway.boot)()
            gateway.await_frames()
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
            gateway.await_frames()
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
            time.sleep(chance.uniform(0, 0.4))
            field.strike(fault, chance)
            if chance.random() < 0.2 or number == count:
                field.recover()
            say(number)
        for gateway in field.gateways:
            assert gateway.end(signal.SIGTERM) == 0, "".join(gateway.log)
    struck = Counter(fault for fault in faults[:count] if fault in OTHER_FAULTS) + field.s3.struck
    return _account(field, Account(struck))


def _account(field, account):
    rows = field.fleet.rows()
    estimated = {row["stream"] for row in rows if row["message"] == names.CLOCK}
    account.counted = sum(
        int(row["value"])
        for row in rows
        if row["message"] == names.HEALTH
        and row["signal"] in ("frames_evicted", "frames_overflowed", "frames_damaged")
    )
    for name, gateway in zip(DEVICES, field.gateways, strict=True):
        vehicle, made = field.fleet.pseudonym(name), gateway.made
        own = [row for row in rows if (row["vehicle"], row["signal"]) == (vehicle, "Number")]
        stored = {int(row["value"]) for row in own}
        missing = made.keys() - stored
        account.made += len(made)
        account.stored += len(stored)
        account.doubled += len(own) - len(stored)
        account.invented += len(stored - made.keys())
        account.lost_from_memory += len(missing & gateway.in_memory_at_a_kill)
        account.lost += len(missing - gateway.in_memory_at_a_kill)
        for row in own:
            error_us = abs(row["time"].timestamp() * SECOND - made.get(int(row["value"]), 0))
            account.estimated += row["stream"] in estimated
            account.misdated += row["stream"] not in estimated and error_us > _TIME_WITHIN_US
    return account
