import shutil
import subprocess

import pytest

from odolake_agent.obd.exchange import Trouble
from tests.parts import ROOT

PAGE = (ROOT / "docs" / "obd.md").read_text()


def test_every_counter_is_described():
    assert [name for name in Trouble if f"`{name}`" not in PAGE] == []


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_bluetooth_unit(tmp_path):
    unit = tmp_path / "odolake-rfcomm@adapter.service"
    text = (ROOT / "systemd" / "odolake-rfcomm@.service").read_text()
    unit.write_text(text.replace("/usr/bin/rfcomm", "/bin/true"))  # BlueZ may not be installed
    command = ["systemd-analyze", "verify", "--recursive-errors=no", f"./{unit.name}"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
