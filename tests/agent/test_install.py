"""What an install plans, and what it refuses. tests/field/test_service.py carries plans out."""

import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from odolake_agent.cli import main
from odolake_agent.install.plan import SERVICE, UNITS, Choices, check_visible, plan_install
from odolake_agent.interfaces import Interface
from odolake_agent.spool.place import spool_path
from odolake_wire.agent_config import CanBus, Parked, Spool
from odolake_wire.errors import OdolakeError
from odolake_wire.obd_config import Obd
from tests.agent.standin import agent_config, write_config

ETC, PROGRAM = Path("/etc/odolake"), Path("/srv/venv/bin/odolake-agent")
RULE = Path("/etc/polkit-1/rules.d/60-odolake.rules")
TWO_BUSES = (CanBus(channel="can0"), CanBus(channel="can1"))


@pytest.fixture
def plan(tmp_path):
    def make(choices=None, interfaces=None, **config):
        write_config(tmp_path, **config)
        look = (interfaces or {}).get
        return plan_install(tmp_path, PROGRAM, choices or Choices(), look, tmp_path / "etc")

    return make


def settings(plan, channel):
    return plan.private[ETC / f"{channel}.can"].decode().splitlines()[1].removeprefix("SETTINGS=")


def test_the_whole_folder_is_installed_but_not_a_spool(plan, tmp_path):
    (tmp_path / "tls").mkdir()
    for name in ("device.pem", "tls/ca.pem", "spool.acme.van-1.db"):
        (tmp_path / name).write_text(name)
    made = plan()
    assert set(made.private) == {ETC / "agent.toml", ETC / "device.pem", ETC / "tls/ca.pem"}
    assert f"\nExecStart={PROGRAM} run --config {ETC}/agent.toml\n" in made.public[UNITS / SERVICE]
    assert made.public[RULE] is None and not made.helpers


def test_a_bus_only_listens_unless_it_is_polled(plan):
    made = plan(can=TWO_BUSES, obd=Obd(port="can1"), interfaces={"can0": Interface(up=False)})
    assert settings(made, "can0") == "bitrate 500000 listen-only on"
    assert settings(made, "can1") == "bitrate 500000 listen-only off"
    assert made.helpers == {"odolake-can@can0.service": True, "odolake-can@can1.service": False}


def test_rates_come_from_the_option_the_last_install_or_the_interface(plan, tmp_path):
    now = {"can0": Interface(up=True, bitrate=125_000)}
    assert settings(plan(can=TWO_BUSES, interfaces=now), "can0").startswith("bitrate 125000 ")
    first = plan(Choices(["can0=500000/2000000", "250000"], True), now, can=TWO_BUSES)
    assert settings(first, "can0") == "bitrate 500000 dbitrate 2000000 fd on listen-only off"
    assert settings(first, "can1") == "bitrate 250000 listen-only off"
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/can0.can").write_bytes(first.private[ETC / "can0.can"])
    assert settings(plan(can=TWO_BUSES, interfaces=now), "can0") == settings(first, "can0")
    quiet = plan(Choices(acknowledge=False), now, can=TWO_BUSES)
    assert settings(quiet, "can0").endswith("fd on listen-only on")


def test_virtual_buses_bluetooth_another_disk_and_a_shutdown(plan):
    made = plan(
        Choices(bluetooth="00:1d:a5:68:98:8b"),
        can=(CanBus(channel="vcan-1"), CanBus(channel="/dev/ttyACM0", interface="slcan")),
        spool=Spool(folder="/mnt/usb/spool"),
        parked=Parked(shutdown_command=("systemctl", "poweroff")),
    )
    assert list(made.helpers) == [
        r"odolake-vcan@vcan\x2d1.service",
        "odolake-rfcomm@00:1D:A5:68:98:8B.service",
    ]
    assert "ReadWritePaths=/mnt/usb/spool\n" in made.public[UNITS / f"{SERVICE}.d/spool.conf"]
    assert "power-off" in made.public[RULE]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"choices": Choices(["500"]), "can": TWO_BUSES}, "write bits a second"),
        ({"choices": Choices(["can2=500000"]), "can": TWO_BUSES}, "it has can0, can1"),
        ({"choices": Choices(["500000"])}, "it has none"),
        ({"choices": Choices(bluetooth="OBDII")}, "the adapter's address"),
        ({"can": (CanBus(channel="/dev/ttyACM0"),)}, "give the adapter's `interface`"),
        ({"spool": Spool(folder="/home/pi/spool")}, "the service cannot see"),
        ({"spool": Spool(folder="/mnt/a\nUser=root")}, "unusual characters"),
        ({"parked": Parked(shutdown_command=("sudo", "halt"))}, "cannot gain privileges"),
    ],
)
def test_what_would_not_work_is_refused(plan, given, message):
    with pytest.raises(OdolakeError, match=message):
        plan(**given)


def test_a_wrong_folder_is_refused(plan, tmp_path):
    with pytest.raises(OdolakeError, match=r"has no agent\.toml"):
        plan_install(tmp_path, PROGRAM, Choices())
    with (tmp_path / "film.mp4").open("wb") as file:
        file.truncate(10**10)
    with pytest.raises(OdolakeError, match="a folder of their own"):
        plan()


def test_a_program_in_a_home_folder_is_refused():
    check_visible(PROGRAM, "it", "move it")
    with pytest.raises(OdolakeError, match="cannot see; move it"):
        check_visible(Path("/home/pi/.local/bin/odolake-agent"), "it", "move it")


def test_without_root_it_says_to_use_sudo(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    result = CliRunner().invoke(main, ["install", str(tmp_path)])
    assert result.exit_code == 1 and "sudo" in result.output


def test_a_shell_finds_the_services_spool(monkeypatch):
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)
    assert spool_path(agent_config(), ETC).parent == Path("/var/lib/odolake")
