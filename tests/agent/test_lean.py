"""What the agent leaves out of its memory is never what a driver needs."""

import subprocess
import sys

import pytest

SCRIPT = """
from odolake_agent.lean import lean_for_life
import odolake_wire.agent_config
lean_for_life(["{driver}"])
import asyncio
from urllib import request
print(hasattr(asyncio, "__file__"), hasattr(request, "__file__"))
"""


@pytest.mark.parametrize(("driver", "loaded"), [("socketcan", False), ("cantact", True)])
def test_modules_are_left_out_only_beside_socketcan(driver, loaded):
    command = [sys.executable, "-c", SCRIPT.format(driver=driver)]
    assert subprocess.check_output(command, text=True).split() == [str(loaded)] * 2
