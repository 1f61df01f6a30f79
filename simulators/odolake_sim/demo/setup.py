"""The `odolake` commands that set the demo's home up, as a user would type them."""

import contextlib
import os
import shlex
from pathlib import Path

from odolake_collector.cli import main
from odolake_sim.demo.fleet import FLEET, TENANTS, Member
from odolake_sim.link import HOST
from odolake_sim.vehicle import DBC_PATH


def gateway_of(home: Path, member: Member) -> Path:
    return home / "gateways" / member.tenant / member.device


def set_up(home: Path, link_port: int, broker_port: int) -> None:
    """Vehicles reach the broker over the bad link, and the collector reaches it directly."""
    _odolake(home, "init", "--broker", f"mqtt://{HOST}:{link_port}")
    for tenant, location in TENANTS.items():
        _odolake(home, "tenant", "add", tenant, "--location", location)
    for member in FLEET:
        dbc = () if member.kind == "J1939" else ("--dbc", f"can0={DBC_PATH}")
        out = str(gateway_of(home, member))
        _odolake(home, "device", "add", member.tenant, member.device, *dbc, "--out", out)
    _odolake(home, "init", "--broker", f"mqtt://{HOST}:{broker_port}")


def _odolake(home: Path, *arguments: str) -> None:
    """In this process, since starting Python for each would take longer than all of them do."""
    before = os.environ.get("ODOLAKE_HOME")
    os.environ["ODOLAKE_HOME"] = str(home)
    try:
        with (home / "logs" / "setup.log").open("a") as log, contextlib.redirect_stdout(log):
            print("$ odolake", shlex.join(arguments))
            main(arguments, standalone_mode=False)
    finally:
        del os.environ["ODOLAKE_HOME"]
        if before is not None:
            os.environ["ODOLAKE_HOME"] = before
