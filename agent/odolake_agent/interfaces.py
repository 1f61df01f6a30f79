"""The SocketCAN interfaces that a configuration uses, and what the kernel says of each."""

import json
import subprocess
from dataclasses import dataclass
from typing import Any

from odolake_agent.obd.ports import is_can
from odolake_wire.agent_config import AgentConfig


@dataclass(frozen=True)
class Interface:
    up: bool
    virtual: bool = False
    bitrate: int | None = None
    data_bitrate: int | None = None
    listen_only: bool = False
    bus_off: bool = False


def polled_channel(config: AgentConfig) -> str | None:
    """The SocketCAN interface that OBD-II requests go out on."""
    obd = config.obd
    if not (obd and is_can(obd)):
        return None
    captured = {bus.channel: bus.interface for bus in config.can}
    kind = obd.interface or captured.get(obd.port, "socketcan")
    return obd.port if kind == "socketcan" else None


def socketcan_channels(config: AgentConfig) -> list[str]:
    captured = [bus.channel for bus in config.can if bus.interface == "socketcan"]
    return list(dict.fromkeys(filter(None, [*captured, polled_channel(config)])))


def read_interface(channel: str) -> Interface | None:
    """None if there is no CAN interface of that name."""
    command = ["ip", "-json", "-details", "link", "show", "dev", channel]
    shown = subprocess.run(command, capture_output=True, check=False)
    return None if shown.returncode else interface_of(json.loads(shown.stdout)[0])


def interface_of(link: dict[str, Any]) -> Interface | None:
    if link.get("link_type") != "can":
        return None
    about = link.get("linkinfo", {})
    controller = about.get("info_data", {})
    return Interface(
        up="UP" in link["flags"],
        virtual=about.get("info_kind") in ("vcan", "vxcan"),
        # An adapter with a fixed list of rates gives its own under the second key.
        bitrate=controller.get("bittiming", {}).get("bitrate")
        or controller.get("bittiming_bitrate"),
        data_bitrate=controller.get("data_bittiming", {}).get("bitrate"),
        listen_only="LISTEN-ONLY" in controller.get("ctrlmode", ()),
        bus_off=controller.get("state") == "BUS-OFF",
    )
