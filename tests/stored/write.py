"""Writes what users store, for later versions to be tested on: `python -m tests.stored.write NAME`.

Add an archive whenever a release changes a format. Never write one again that is there.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from odolake_collector.lake.specs import TABLES
from odolake_wire.batch import Batch
from odolake_wire.frames import Frames
from tests.collector.harness import DAY, T0, Fleet, candump, count_frames, counting, drive
from tests.parts import BIN, Process
from tests.system.adapter import Adapter

PORT = 9  # closed, so that the agent keeps all that it records


def dump(fleet, table):
    """Sorted rows, as JSON has them."""
    return sorted(json.dumps(row, default=str, sort_keys=True) for row in fleet.rows(table))


def write(folder):
    fleet = Fleet.at(folder, devices=("van-one", "leaver"), embedded_port=PORT)
    fleet.run("device", "add", "acme", "van-one", "--out", folder / "van")
    sealed = {
        "stored": fleet.sealed(counting(0, vin="1ODOLAKE000000001"), 0),
        "new": fleet.sealed(counting(1), 1),
        "erased": fleet.sealed(counting(2), 2, "leaver"),  # comes late
    }
    fleet.collect(sealed["stored"], fleet.sealed(counting(4), 4, "leaver"))
    fleet.collect(fleet.sealed(Batch(Frames.of(drive(T0))), 3))
    fleet.run("erase", "acme", "leaver", "--yes")
    fleet.run("upkeep")
    for name, numbers in (("imported.log", range(50, 54)), ("overlapping.log", range(52, 55))):
        log = candump(folder / name, count_frames(numbers, T0 + DAY))
        fleet.run("import", "acme", "van-one", log)  # these are not compacted
    fleet.run("aggregate", "acme")
    fleet.run("vault", "backup", folder / "vault.backup", input="a passphrase to keep\n" * 2)

    config = folder / "van/agent.toml"
    plain = config.read_text()
    with Adapter() as adapter:
        command = [BIN / "odolake-agent", "run", "--config", adapter.plug_into(config)]
        agent = Process(command, folder / "agent.log").start()
        adapter.play(range(100, 110))
        assert agent.stop() == 0, agent.output
    config.write_text(plain)
    agent.log.unlink()

    facts = {
        "spooled_at_s": time.time(),
        "token": fleet.run("token", "add", "acme", "--role", "admin").split()[0],
        "sealed": {name: (topic, payload.hex()) for name, (topic, payload) in sealed.items()},
        "tables": {spec.name: dump(fleet, spec.name) for spec in TABLES},
    }
    (folder / "facts.json").write_text(json.dumps(facts, indent=1))


if __name__ == "__main__":
    archive = Path(__file__).with_name(f"{sys.argv[1]}.tar.xz")
    assert not archive.exists(), f"{archive.name} is there already"
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch))
        subprocess.run(["tar", "-caf", archive, "--numeric-owner", "-C", scratch, "."], check=True)
