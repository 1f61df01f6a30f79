"""python -m tests.collector.dying STEP COMMAND...: SIGKILL on reaching a step.

STEP is `before:` or `after:`, a dotted path under odolake_collector, and optionally `:N` for the
Nth call. COMMAND is `odolake`'s arguments, or `feed FILE` to run a collector over pickled messages.
"""

import itertools
import os
import pickle
import pkgutil
import signal
import subprocess
import sys
from pathlib import Path

from tests.parts import ROOT


def run_until(step, fleet, *command):
    """True if it died at that step, False if it never got there."""
    environment = {**os.environ, "ODOLAKE_HOME": str(fleet.home.folder)}
    arguments = [sys.executable, "-m", __name__, step, *map(str, command)]
    result = subprocess.run(arguments, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.returncode in (0, -signal.SIGKILL), result.stderr
    return result.returncode != 0


def _arm(step):
    when, target, *nth = step.split(":")
    owner_name, _, name = f"odolake_collector.{target}".rpartition(".")
    owner, calls = pkgutil.resolve_name(owner_name), itertools.count(1)
    original = getattr(owner, name)

    def fatal(*arguments, **options):
        due = next(calls) == int(nth[0] if nth else 1)
        if not due or when == "after":
            result = original(*arguments, **options)
        if due:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(owner, name, fatal)


def _feed(path):
    from odolake_collector.home import Home
    from odolake_collector.ingest.collector import Collector

    collector = Collector(Home.open(), lambda *_: path.with_suffix(".acknowledged").touch())
    collector.start()
    for message in pickle.loads(path.read_bytes()):
        collector.gate.receive(*message)
    collector.stop()


if __name__ == "__main__":
    from odolake_collector.cli import _WithoutPandas, main

    sys.meta_path.insert(0, _WithoutPandas())
    _arm(sys.argv[1])
    if sys.argv[2] == "feed":
        _feed(Path(sys.argv[3]))
    else:
        main(sys.argv[2:])
