"""Real parts for tests and benchmarks: processes, a broker and an S3 server, all on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

BIN = Path(sys.executable).parent
ROOT = Path(__file__).resolve().parent.parent
# Public recordings and DBCs, which the repository does not hold: see docs/testing.md.
RECORDINGS = Path(os.environ.get("ODOLAKE_RECORDINGS", ROOT.parent / "shared" / "data"))
MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")

# Port 9 is closed, so a client that misses the test's own endpoint still stays on loopback.
AWS_ENVIRONMENT = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_REGION": "us-east-1",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
}


def wait_until(condition, what="the condition", timeout_s=90):
    """Returns the condition's first true result."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Process:
    """A child process that can be killed and started again. Its output goes to `log`."""

    def __init__(self, command, log, port=None, env=None):
        self.command, self.log, self.port, self.env = list(map(str, command)), log, port, env
        self.popen = None

    def start(self):
        with self.log.open("ab") as log:
            env = {**os.environ, **(self.env or {})}
            self.popen = subprocess.Popen(self.command, stdout=log, stderr=log, env=env)
        if self.port:
            wait_until(lambda: listening(self.port) or not self.running, f"port {self.port}")
            assert self.running, self.output
        return self

    @property
    def running(self):
        return self.popen.poll() is None

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def wait(self, timeout_s=120):
        return self.popen.wait(timeout_s)

    def stop(self, how=signal.SIGTERM):
        self.popen.send_signal(how)
        return self.wait()

    def kill(self):
        return self.stop(signal.SIGKILL)


def mosquitto_process(folder, port):
    config = folder / "mosquitto.conf"
    config.write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\n")
    return Process([MOSQUITTO, "-c", config], folder / "mosquitto.log", port)


def moto_process(folder, port):
    return Process([BIN / "moto_server", "-H", "127.0.0.1", "-p", port], folder / "moto.log", port)
