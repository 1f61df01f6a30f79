"""Installs as users make them: from a wheel or a git URL, with no checkout in sight."""

import json
import subprocess
import zipfile

import pytest

from tests.field.installs import install, run, uv
from tests.parts import ROOT, Process, wait_until

pytestmark = [pytest.mark.field, pytest.mark.timeout(900)]


def main_job(cloud, gateway, broker_port, folder):
    """Replays three frames of a truck, and returns the engine speeds that reach the lake."""
    (folder / "drive.log").write_text(
        "".join(f"(178000000{n}.000000) can0 0CF00400#FFFFFF00{n}0FFFFFF\n" for n in (1, 2, 3))
    )

    def odolake(*arguments):
        return run(cloud / "odolake", *arguments)

    odolake("init", "--broker", f"mqtt://127.0.0.1:{broker_port}")
    odolake("tenant", "add", "acme")
    odolake("device", "add", "acme", "truck", "--out", "truck")
    collector = Process([cloud / "odolake", "collect", "--no-upkeep"], folder / "collector.log")
    try:
        collector.start()
        wait_until(lambda: "collecting from" in collector.output or not collector.running)
        replay = "--replay", "drive.log", "--patience", 120
        run(gateway / "odolake-agent", "run", "--config", "truck/agent.toml", *replay)
    finally:
        assert collector.stop() == 0, collector.output
    query = "select value from signals where message = 'EEC1' order by time"
    return [row["value"] for row in json.loads(odolake("sql", "acme", query, "--format", "json"))]


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("ODOLAKE_HOME", str(tmp_path / "home"))
    return tmp_path


def test_the_wheel_runs_the_main_job_with_its_base_install_as_the_gateway(
    wheel, base_install, mosquitto, elsewhere
):
    cloud = install(elsewhere / "venv", f"odolake[collector] @ {wheel.as_uri()}")
    assert main_job(cloud, base_install, mosquitto.port, elsewhere) == [512, 1024, 1536]


def test_a_git_url_runs_the_main_job(mosquitto, elsewhere):
    commit = run("git", "-C", ROOT, "rev-parse", "HEAD").strip()
    both = install(elsewhere / "venv", f"odolake[collector] @ git+{ROOT.as_uri()}@{commit}")
    assert main_job(both, both, mosquitto.port, elsewhere) == [512, 1024, 1536]


def test_the_base_install_has_none_of_the_cloud_and_says_what_to_install(base_install, elsewhere):
    listed = uv("pip", "list", "--format", "json", "--python", base_install / "python")
    names = {each["name"].lower() for each in json.loads(listed)}
    assert "numpy" in names
    assert not names & {"pyarrow", "h3", "boto3", "duckdb", "deltalake", "pandas"}
    for command in (["collect"], ["sql", "acme", "select 1"], ["serve"]):
        done = subprocess.run([base_install / "odolake", *command], capture_output=True, text=True)
        assert done.returncode == 1
        assert "needs the `collector` extra" in done.stderr
        assert "pip install" in done.stderr and "Traceback" not in done.stderr


def test_the_wheel_holds_the_units_and_every_file_of_the_packages(wheel):
    held = set(zipfile.ZipFile(wheel).namelist())
    tracked = run("git", "-C", ROOT, "ls-files", ":(glob)*/odolake_*/**").split()
    assert {path.partition("/")[2] for path in tracked if not path.startswith("tests/")} <= held
    assert {f"odolake_agent/units/{path.name}" for path in (ROOT / "systemd").iterdir()} <= held


# Raspberry Pi OS Bookworm and Trixie. Both have a newer C library than this platform asks for.
@pytest.mark.parametrize("python", ["3.11", "3.13"])
def test_the_base_install_needs_no_compiler_on_64_bit_raspberry_pi_os(python):
    target = "--python-platform", "aarch64-manylinux_2_36", "--python-version", python
    pinned = uv("pip", "compile", "--only-binary", ":all:", *target, ROOT / "pyproject.toml")
    assert "numpy==" in pinned and "cryptography==" in pinned


def test_systemd_scores_the_unit_as_well_confined():
    unit = ROOT / "systemd/odolake-agent.service"
    report = run("systemd-analyze", "security", "--offline=true", "--threshold=25", unit)
    assert float(report.rpartition("odolake-agent.service: ")[2].split()[0]) <= 2.5
