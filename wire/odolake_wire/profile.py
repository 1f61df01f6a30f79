"""A profile: what a gateway keeps of all that it can read. docs/profiles.md explains each key.

It names no port, command, broker or request, so it can make a gateway do nothing but read.
"""

from typing import Annotated, Literal

from msgspec import Meta, field

from odolake_wire.obd_config import CanId, Period, Pid, PidText
from odolake_wire.settings import Settings

MAX_PROFILE_BYTES = 32_000
_MOST = Meta(max_length=2000)
_Seconds = Annotated[float, Meta(ge=0, le=3600)]


class Messages(Settings, frozen=True):
    """With neither ids nor PGNs, it is for every frame of its bus."""

    ids: Annotated[tuple[CanId, ...], _MOST] = ()
    pgns: Annotated[tuple[Annotated[int, Meta(ge=0, lt=2**18)], ...], _MOST] = ()
    bus: str | None = None


class CanRule(Messages, frozen=True):
    keep: bool = True
    every_s: _Seconds = 0
    on_change: bool = False
    urgent: bool = False

    def __post_init__(self) -> None:
        if not self.keep and (self.every_s or self.on_change or self.urgent):
            raise ValueError("`keep = false` goes with none of `every_s`, `on_change` and `urgent`")


class ObdChoice(Settings, frozen=True):
    pids: Annotated[tuple[Pid, ...], _MOST] = ()  # if empty, all that are supported
    every_s: dict[PidText, Period] = field(default_factory=dict)


class Trigger(Settings, frozen=True):
    name: Annotated[str, Meta(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,39}\Z")]
    on: Literal["signal", "fault", "harsh_braking"] = "signal"
    signal: str | None = None  # MESSAGE.SIGNAL
    above: float | None = None  # for harsh braking, the deceleration in m/s²
    below: float | None = None
    equals: float | None = None
    before_s: Annotated[float, Meta(ge=0, le=120)] = 10
    after_s: Annotated[float, Meta(ge=0, le=600)] = 10
    rest_s: Annotated[float, Meta(ge=0, le=86_400)] = 60

    def __post_init__(self) -> None:
        limits = [each for each in (self.above, self.below, self.equals) if each is not None]
        if self.on == "signal" and (self.signal is None or len(limits) != 1):
            raise ValueError("give `signal`, and one of `above`, `below` and `equals`")
        if self.on == "fault" and (self.signal or limits):
            raise ValueError("a fault trigger takes no `signal`, `above`, `below` or `equals`")
        unbraked = self.signal or limits not in ([], [self.above]) or min(limits, default=1) <= 0
        if self.on == "harsh_braking" and unbraked:
            raise ValueError("harsh braking takes only `above`, a positive deceleration in m/s²")
        if not all(abs(limit) < float("inf") for limit in limits):
            raise ValueError("a trigger's limit must be a finite number")


class Profile(Settings, frozen=True):
    """As the user writes it. The empty profile keeps everything."""

    resolution_ms: Annotated[float, Meta(ge=0.001, le=100)] = 0.001
    gnss_every_s: Annotated[float, Meta(ge=0, le=30)] = 0
    unchanged_every_s: Annotated[float, Meta(ge=1, le=3600)] = 5
    obd: ObdChoice | None = None
    can: Annotated[tuple[CanRule, ...], Meta(max_length=200)] = ()  # the first that fits holds
    trigger: Annotated[tuple[Trigger, ...], Meta(max_length=32)] = ()

    def __post_init__(self) -> None:
        if len({each.name for each in self.trigger}) < len(self.trigger):
            raise ValueError("two triggers have one `name`; rename one")


class Trait(Settings, frozen=True):
    """What the device's DBCs say of the frames whose id equals `can_id` under `id_mask`."""

    can_id: int
    id_mask: int
    bus: str | None = None
    page_bits: Annotated[bytes, Meta(max_length=8)] = b""  # of its multiplexers
    transported: bool = False  # by ISO-TP, so that no frame of it can be left out alone
    position: bool = False


class Speed(Settings, frozen=True):
    message: str
    signal: str
    to_kmh: float = 1


class Resolved(Settings, frozen=True):
    """A profile for one device. A gateway that does not know one of its keys refuses all of it."""

    profile: Profile = field(default_factory=Profile)
    traits: tuple[Trait, ...] = ()
    speeds: tuple[Speed, ...] = ()
    layouts: bytes = b""  # the messages that triggers watch: odolake_dbc's, in MessagePack
