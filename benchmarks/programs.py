"""Running this environment's programs as a user does, and taking their cost."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from benchmarks.measure import Cost, memory_mb
from tests.parts import AWS_ENVIRONMENT, BIN, ROOT

_PATIENCE_S = 120
# A child starts with its parent's peak memory, so a small process in between takes the measure.
_LAUNCHER = """
import os, sys, time
began = time.perf_counter()
_, status, used = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print("", time.perf_counter() - began, used.ru_maxrss * 1024e-6, file=sys.stderr)
sys.exit(status != 0)
"""


def isolate():
    """Keeps this process and its children away from the user's own home and cloud account."""
    for name in [name for name in os.environ if name.startswith(("ODOLAKE_", "AWS_"))]:
        if name != "ODOLAKE_RECORDINGS":
            del os.environ[name]
    os.environ.update(AWS_ENVIRONMENT)


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


def _options(folder, env):
    """A program runs in `folder`, and its home is `folder`/home."""
    home = {"ODOLAKE_HOME": str(folder / "home")} if folder else {}
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)]))
    environment = {**os.environ, "PYTHONPATH": path, "TZ": "UTC", **home, **(env or {})}
    return {"cwd": folder, "env": environment, "stdin": subprocess.DEVNULL}


def run(program, *arguments, folder=None, env=None, check=True):
    command = [sys.executable, "-ISc", _LAUNCHER, BIN / program, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **_options(folder, env))
    errors, wall_s, peak_mb = done.stderr.rsplit(" ", 2)
    assert not (check and done.returncode), f"{program} {arguments}: {done.stdout[-2000:]}{errors}"
    return Cost(float(wall_s), float(peak_mb), done.stdout)


@contextmanager
def serving(program, *arguments, ready="", folder=None, env=None):
    """Yields the process id, and the cost until it printed a line with `ready`: the output."""
    with scratch() as logs, (logs / "log").open("w") as log:
        began, command = time.perf_counter(), [BIN / program, *map(str, arguments)]
        with subprocess.Popen(command, stdout=log, stderr=log, **_options(folder, env)) as process:
            try:
                while True:
                    lines = (logs / "log").read_text().split("\n")[:-1]
                    wall_s = time.perf_counter() - began
                    assert process.poll() is None and wall_s < _PATIENCE_S, f"{command}: {lines}"
                    if found := [line for line in lines if ready in line]:
                        break
                    time.sleep(0.005)
                yield process.pid, Cost(wall_s, memory_mb(process.pid), found[0])
            finally:
                process.terminate()


def command_names():
    """Every command, as it is typed: `odolake tenant add`."""
    from odolake_agent.cli import main as agent
    from odolake_collector.cli import main as collector
    from odolake_sim.cli import main as simulator

    def names(command):
        inner = [name for each in getattr(command, "commands", {}).values() for name in names(each)]
        return [f"{command.name} {name}" for name in inner] or [command.name]

    return sorted(name for program in (collector, agent, simulator) for name in names(program))
