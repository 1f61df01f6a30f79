import os
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from odolake_collector.home import Home
from odolake_collector.lake.signals import SIGNALS
from odolake_collector.lake.table import DAY_US
from odolake_collector.query import query
from odolake_collector.vault import Tenant
from odolake_sim.demo.fleet import drive_fleet
from odolake_sim.demo.folder import MARKER, claimed
from odolake_sim.demo.processes import Children
from odolake_sim.demo.report import report
from odolake_wire.errors import OdolakeError
from tests.parts import BIN, wait_until


def processes_of(home):
    """The ids of live processes whose ODOLAKE_HOME is this one."""
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        try:
            if f"ODOLAKE_HOME={home}".encode() in path.read_bytes().split(b"\0"):
                found.append(path.parent.name)
        except OSError:
            continue
    return found


def test_the_demo_agrees_with_its_truth_and_would_say_if_not(tmp_path):
    """One test, so that the demo runs once however the tests are spread over workers."""
    folder, theirs = tmp_path / "odolake-demo", tmp_path / "theirs"
    with claimed(folder):  # as an earlier run left it
        (folder / "logs").mkdir()
    environment = {**os.environ, "ODOLAKE_HOME": str(theirs), "STATE_DIRECTORY": str(theirs)}
    options = {"cwd": tmp_path, "env": environment, "capture_output": True, "text": True}
    done = subprocess.run([BIN / "odolake-sim", "demo"], **options)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    assert re.search(r"^all +([\d,]{7,}) +\1 +0 +0$", done.stdout, re.MULTILINE)
    assert 25 <= int(re.search(r"Killed the collector .* (\d+)%", done.stdout)[1]) < 100
    assert "P0171" in done.stdout and "SPN100_FMI1" in done.stdout
    assert not theirs.exists() and not processes_of(folder)
    serve = f"exec env {done.stdout.splitlines()[-1]} --port 0"
    with subprocess.Popen(
        serve, shell=True, cwd=tmp_path, stdout=subprocess.PIPE, text=True
    ) as web:
        try:
            assert any("city" in line and "http://127.0.0.1" in line for line in web.stdout)
        finally:
            web.kill()

    home = Home.open(folder)
    last_us = query(home, "city", "SELECT epoch_us(max(time)) FROM signals").read_all()[0][0]
    truths = [truth for truth, _ in drive_fleet(0, (last_us.as_py() // DAY_US + 1) * DAY_US)]
    car = truths[1]
    longer = replace(car.trips[0], distance_km=car.trips[0].distance_km * 1.02)
    truths[1] = replace(car, trips=(longer, *car.trips[1:]), values=car.values + 1)
    truths[2] = replace(truths[2], faults=frozenset({"P0420"}))
    table = home.table(home.vault.tenant("haulage"), SIGNALS)
    file = max(table.snapshot().files(), key=lambda file: file.rows)
    shutil.copy(f"{table.store.url}/{file.path}", f"{table.store.url}/{file.path}.parquet")
    table.snapshot().commit([replace(file, path=f"{file.path}.parquet")])
    trips, faults, lost, *doubled = report(home, truths, lambda text: None)
    assert "trips of car-1" in trips and "faults of car-2" in faults
    assert lost == f"car-1 made {car.values + 1} values: {car.values} stored, 0 doubled"
    assert doubled and all(re.search(r"^(truck|van) .* [1-9]\d* doubled", d) for d in doubled)


def test_a_folder_that_the_demo_did_not_make_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(OdolakeError, match="did not make"), claimed(tmp_path):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_its_own_folder_is_emptied_unless_it_is_in_use(tmp_path):
    folder, outside = tmp_path / "demo", tmp_path / "outside"
    outside.mkdir()
    (outside / "kept").touch()
    with claimed(folder):
        (folder / "lake").symlink_to(outside)
        with pytest.raises(OdolakeError, match="another demo"), claimed(folder):
            pass
    with claimed(folder):
        assert [path.name for path in folder.iterdir()] == [MARKER]
        assert (outside / "kept").exists()
    Home.open(folder).vault.add_tenant(Tenant(name="real", secret=b"secret"))
    with pytest.raises(OdolakeError, match="tenant real"), claimed(folder):
        pass


def test_a_child_that_fails_ends_the_wait_and_the_others(tmp_path):
    with pytest.raises(OdolakeError, match=r"two exited with 1 \(no luck\)"):  # noqa: SIM117
        with Children(tmp_path) as children:
            one = children.start("one", ["-c", "import signal; signal.pause()"], lasting=True)
            children.start("two", ["-c", "raise SystemExit('no luck')"])
            children.wait_until(lambda: False, "nothing")
    assert one.process.returncode == -signal.SIGKILL


@pytest.mark.skipif(sys.platform != "linux", reason="it looks in /proc")
def test_no_child_outlives_a_demo_that_is_killed(tmp_path, spawn):
    folder = tmp_path / "demo"
    demo = spawn("odolake-sim", "demo", "--folder", folder)
    wait_until(lambda: len(processes_of(folder)) >= 2, "the broker and the collector")
    demo.kill()
    wait_until(lambda: not processes_of(folder), "them to end", timeout_s=20)
