"""Runs on_vcan.py on a kernel that has CAN: this one if it does, or else the virtual gateway's."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.parts import BIN, ROOT

pytestmark = [pytest.mark.field, pytest.mark.timeout(900)]

PYTEST = "-m pytest --noconftest -q -p no:cacheprovider --tb short tests/field/on_vcan.py"
PROBE = """ip link add probe type vcan && "$0" -c 'from socket import *
[socket(AF_CAN, SOCK_DGRAM, each) for each in (CAN_ISOTP, CAN_J1939)]'"""


def in_a_network_of_its_own(script):
    """So that no bus of this computer is touched."""
    command = ["unshare", "--net", "sh", "-c", script, BIN / "python"]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_the_agent_on_real_vcan(request):
    if in_a_network_of_its_own(PROBE).returncode == 0:
        output = in_a_network_of_its_own(f'ip link set lo up && "$0" {PYTEST}').stdout
    else:
        _, output = request.getfixturevalue("machine").attempt(
            "modprobe --all vcan can-raw can-isotp can-j1939\n"
            f"cd /opt/odolake; PYTHONPATH=pytest bin/python {PYTEST}"
        )
    passed = re.search(r"^(\d+) passed in ", output, re.MULTILINE)
    assert passed, output
    assert int(passed[1]) >= Path(__file__).with_name("on_vcan.py").read_text().count("def test_")
