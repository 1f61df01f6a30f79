"""How each CAN controller is to be set up. No I/O."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from odolake_agent.interfaces import Interface
from odolake_wire.errors import OdolakeError

USUAL_BITRATE = 500_000

Rates = tuple[int, int | None]  # of arbitration, and of CAN FD's data phase


@dataclass(frozen=True)
class Controller:
    rates: Rates
    acknowledge: bool  # by the user's choice; one that is polled has to
    polled: bool

    @property
    def listen_only(self) -> bool:
        return not (self.acknowledge or self.polled)

    def __str__(self) -> str:
        fd = f", FD data at {self.rates[1]} bit/s" if self.rates[1] else ""
        return f"{self.rates[0]} bit/s{fd}, {'listen-only' if self.listen_only else 'active'}"

    def file(self) -> str:
        """What odolake-can@.service reads, and the next install too."""
        fd = f" dbitrate {self.rates[1]} fd on" if self.rates[1] else ""
        mode = "on" if self.listen_only else "off"
        return (
            "# Written by `odolake-agent install`; see its --bitrate and --acknowledge.\n"
            f"SETTINGS=bitrate {self.rates[0]}{fd} listen-only {mode}\n"
            f"ACKNOWLEDGE={'yes' if self.acknowledge else 'no'}\n"
        )


def parse_rates(options: Sequence[str], channels: Sequence[str]) -> dict[str, Rates]:
    """Each option is [BUS=]RATE[/DATA_RATE]. One that names its bus wins over one that does not."""
    rates: dict[str, Rates] = {}
    for option in sorted(options, key=lambda option: "=" in option):
        match = re.fullmatch(r"(?:(.+)=)?([0-9]{4,7})(?:/([0-9]{5,8}))?", option)
        if not match or not 5000 <= int(match[2]) <= 1_000_000:
            raise OdolakeError(
                f"--bitrate {option}: write bits a second, from 5000 to 1000000, as in 250000,"
                " can1=250000 or, for CAN FD, 500000/2000000"
            )
        if not channels or (match[1] and match[1] not in channels):
            raise OdolakeError(
                f"--bitrate {option}: agent.toml has no such SocketCAN interface;"
                f" it has {', '.join(channels) or 'none'}"
            )
        given = int(match[2]), int(match[3]) if match[3] else None
        rates |= dict.fromkeys([match[1]] if match[1] else channels, given)
    return rates


def controller(
    rates: Rates | None, acknowledge: bool | None, polled: bool, earlier: str, now: Interface | None
) -> Controller:
    """What is not given stays as the `earlier` file has it, or else as the interface is `now`."""
    if not rates and (kept := re.search(r"=bitrate (\d+)(?: dbitrate (\d+))?", earlier)):
        rates = int(kept[1]), int(kept[2]) if kept[2] else None
    if not rates and now and now.bitrate:
        rates = now.bitrate, now.data_bitrate
    if acknowledge is None:
        acknowledge = "ACKNOWLEDGE=yes" in earlier
    return Controller(rates or (USUAL_BITRATE, None), acknowledge, polled)
