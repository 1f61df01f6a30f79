"""The `[obd]` table of agent.toml. docs/obd.md explains each key."""

from typing import Annotated, Literal

from msgspec import Meta, field

from odolake_wire.frames import EXTENDED, ID_MASK
from odolake_wire.settings import Settings

_DAY_S = 86_400
CanId = Annotated[int, Meta(ge=0, le=EXTENDED | ID_MASK)]
Period = Annotated[float, Meta(ge=0, le=_DAY_S)]  # 0 is as often as the link allows
Pid = Annotated[int, Meta(ge=1, le=0xFF)]
PidText = Annotated[str, Meta(pattern="^[0-9A-Fa-f]{2}$")]


def marked(can_id: int) -> int:
    """An id as users write it, with EXTENDED if it needs 29 bits."""
    return can_id | EXTENDED if can_id > 0x7FF else can_id


class MakerRequest(Settings, frozen=True):
    """One data identifier to read with service 22."""

    ecu: CanId  # the id that the request is sent with
    did: Annotated[int, Meta(ge=0, le=0xFFFF)]
    every_s: Period = 5
    reply: CanId | None = None  # the id that answers, if not the usual one

    def __post_init__(self) -> None:
        # Any other id may be one that drives the vehicle, so a typing error must not reach it.
        diagnostic = 0x600 <= self.ecu <= 0x7F7 or self.ecu >> 16 & 0xFF == 0xDA
        if self.reply is None and not diagnostic:
            raise ValueError(
                f"0x{self.ecu & ID_MASK:X} is not a usual id for diagnostic requests; check `ecu`,"
                " and if it is right, give the id that answers as `reply`"
            )

    @property
    def can_ids(self) -> tuple[int, int]:
        """Those of the request and of the reply."""
        ecu = marked(self.ecu)
        if self.reply is not None:
            return ecu, marked(self.reply)
        swapped = ecu & ~0xFFFF | (ecu & 0xFF) << 8 | ecu >> 8 & 0xFF
        return ecu, swapped if ecu & EXTENDED else ecu + 8


class Obd(Settings, frozen=True):
    port: str = "auto"  # or a serial device, a pyserial URL, or a CAN interface
    baud: Annotated[int, Meta(gt=0)] | None = None
    interface: str | None = None  # python-can's, for a CAN interface that is not SocketCAN
    protocol: Annotated[int, Meta(ge=1, le=9)] | None = None  # as an ELM327 numbers them
    pids: tuple[Pid, ...] = ()  # if empty, all that are supported
    every_s: dict[PidText, Period] = field(default_factory=dict)
    requests: tuple[MakerRequest, ...] = ()
    mode: Literal["poll", "monitor"] = "poll"
    monitor_ids: tuple[CanId, ...] = ()  # if empty, every frame
    probe_every_s: Annotated[float, Meta(ge=10, le=_DAY_S)] | None = None  # while parked

    def __post_init__(self) -> None:
        if self.monitor_ids and self.mode != "monitor":
            raise ValueError('`monitor_ids` needs `mode = "monitor"`')
        if self.mode == "monitor" and self.protocol not in (None, 6, 7, 8, 9):
            raise ValueError("only CAN can be monitored; set `protocol` to 6, 7, 8 or 9")
