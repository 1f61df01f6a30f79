"""The `[obd]` table of agent.toml. docs/obd.md explains each key."""

from typing import Annotated, Literal

from msgspec import Meta, field

from odolake_wire.frames import EXTENDED, ID_MASK
from odolake_wire.settings import Settings

_DAY_S = 86_400
_CanId = Annotated[int, Meta(ge=0, le=EXTENDED | ID_MASK)]
_Period = Annotated[float, Meta(ge=0, le=_DAY_S)]  # 0 is as often as the link allows


class MakerRequest(Settings, frozen=True):
    """One data identifier to read with service 22."""

    ecu: _CanId  # the id that the request is sent with
    did: Annotated[int, Meta(ge=0, le=0xFFFF)]
    every_s: _Period = 5
    reply: _CanId | None = None  # the id that answers, if not the usual one


class Obd(Settings, frozen=True):
    port: str = "auto"  # or a serial device, a pyserial URL, or a CAN interface
    baud: Annotated[int, Meta(gt=0)] | None = None
    interface: str | None = None  # python-can's, for a CAN interface that is not SocketCAN
    protocol: Annotated[int, Meta(ge=1, le=9)] | None = None  # as an ELM327 numbers them
    pids: tuple[Annotated[int, Meta(ge=1, le=0xFF)], ...] = ()  # if empty, all that are supported
    every_s: dict[Annotated[str, Meta(pattern="^[0-9A-Fa-f]{2}$")], _Period] = field(
        default_factory=dict
    )
    requests: tuple[MakerRequest, ...] = ()
    mode: Literal["poll", "monitor"] = "poll"
    monitor_ids: tuple[_CanId, ...] = ()  # if empty, every frame
    probe_every_s: Annotated[float, Meta(ge=10, le=_DAY_S)] | None = None  # while parked

    def __post_init__(self) -> None:
        if self.monitor_ids and self.mode != "monitor":
            raise ValueError('`monitor_ids` needs `mode = "monitor"`')
        if self.mode == "monitor" and self.protocol not in (None, 6, 7, 8, 9):
            raise ValueError("only CAN can be monitored; set `protocol` to 6, 7, 8 or 9")
