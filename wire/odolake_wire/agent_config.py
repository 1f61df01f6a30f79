"""agent.toml: written by `odolake device add`, read by the agent."""

from typing import Annotated

from msgspec import Meta, field

from odolake_wire.broker import Broker
from odolake_wire.location import Location
from odolake_wire.obd_config import Obd as Obd
from odolake_wire.profile import Messages
from odolake_wire.seal import KEY_BYTES
from odolake_wire.settings import Settings
from odolake_wire.topics import DEVICE_PATTERN, SHARDS, TENANT_PATTERN, Address

_Name = Annotated[str, Meta(min_length=1, max_length=200)]


class Spool(Settings, frozen=True):
    folder: str | None = None
    max_mb: Annotated[float, Meta(gt=0, le=10_000_000)] = 1024


class CanBus(Settings, frozen=True):
    channel: _Name
    interface: str = "socketcan"  # any of python-can's
    name: _Name | None = None  # the `source` in the lake, if not the channel
    bitrate: Annotated[int, Meta(gt=0)] | None = None  # for adapters; SocketCAN's is set by `ip`

    def __post_init__(self) -> None:
        if self.bitrate and self.interface == "socketcan":
            raise ValueError(
                "remove `bitrate`; set SocketCAN's with"
                f" `ip link set {self.channel} type can bitrate {self.bitrate}`"
            )

    @property
    def source(self) -> str:
        return self.name or self.channel


class Gnss(Settings, frozen=True):
    port: _Name = "auto"  # or gpsd, gpsd://HOST:PORT, a serial device, or a pyserial URL
    baud: Annotated[int, Meta(gt=0)] | None = None


class Parked(Settings, frozen=True):
    heartbeat_minutes: Annotated[float, Meta(gt=0, le=10_000)] = 60
    shutdown_command: tuple[str, ...] = ()  # a program and its arguments; no shell reads it
    shutdown_after_minutes: Annotated[float, Meta(gt=0, le=100_000)] = 30


class Budget(Settings, frozen=True):
    mb_per_month: Annotated[float, Meta(ge=0, le=10_000_000)] | None = None
    first_day: Annotated[int, Meta(ge=1, le=28)] = 1  # of the carrier's month, in UTC
    unmetered: tuple[Annotated[str, Meta(min_length=1, max_length=15)], ...] = ()  # interfaces


class AgentConfig(Settings, frozen=True, kw_only=True):
    tenant: Annotated[str, Meta(pattern=f"^{TENANT_PATTERN}$")]
    device: Annotated[str, Meta(pattern=f"^{DEVICE_PATTERN}$")]
    shard: Annotated[int, Meta(ge=0, lt=SHARDS)]
    key_id: Annotated[int, Meta(ge=0, lt=2**16)]
    key: Annotated[bytes, Meta(min_length=KEY_BYTES, max_length=KEY_BYTES)]  # base64
    location: Location = "coarse"
    # Under `none`: messages that hold a position, which never leave the vehicle.
    withheld_ids: tuple[Annotated[int, Meta(ge=0, lt=2**32)], ...] = ()
    withheld_pgns: tuple[Annotated[int, Meta(ge=0, lt=2**18)], ...] = ()
    positions: tuple[Messages, ...] = ()  # of the device's DBCs: sent first and evicted last
    broker: Broker = field(default_factory=Broker)
    spool: Spool = field(default_factory=Spool)
    can: Annotated[tuple[CanBus, ...], Meta(max_length=30)] = ()
    obd: Obd | None = None
    gnss: Gnss | None = None
    parked: Parked = field(default_factory=Parked)
    budget: Budget = field(default_factory=Budget)

    def __post_init__(self) -> None:
        channels = {(bus.interface, bus.channel) for bus in self.can}
        if min(len(channels), len({bus.source for bus in self.can})) < len(self.can):
            raise ValueError(
                "two [[can]] tables have one `channel` or `name`; remove or rename one"
            )

    @property
    def address(self) -> Address:
        return Address(self.tenant, self.device)
