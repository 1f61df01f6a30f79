import re
import shutil
import subprocess
import tomllib

import pytest

from odolake_agent.obd.exchange import Trouble
from odolake_wire.obd_config import Obd
from odolake_wire.settings import convert_settings
from tests.parts import ROOT

PAGE = (ROOT / "docs" / "obd.md").read_text()


def test_the_examples_load_and_every_key_and_counter_is_described():
    examples = re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)
    loaded = [convert_settings(tomllib.loads(text)["obd"], Obd, "obd.md") for text in examples]
    assert [settings.mode for settings in loaded] == ["poll", "monitor"]
    assert [name for name in (*Obd.__struct_fields__, *Trouble) if f"`{name}`" not in PAGE] == []


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_bluetooth_unit(tmp_path):
    unit = tmp_path / "odolake-rfcomm@adapter.service"
    text = (ROOT / "systemd" / "odolake-rfcomm@.service").read_text()
    unit.write_text(text.replace("/usr/bin/rfcomm", "/bin/true"))  # BlueZ may not be installed
    command = ["systemd-analyze", "verify", "--recursive-errors=no", f"./{unit.name}"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
