"""agent.toml: written by `odolake device add`, read by the agent."""

from typing import Annotated, Literal

from msgspec import Meta, field

from odolake_wire.broker import Broker
from odolake_wire.seal import KEY_BYTES
from odolake_wire.settings import Settings
from odolake_wire.topics import DEVICE_PATTERN, SHARDS, TENANT_PATTERN, Address

Location = Literal["coarse", "exact", "none"]


class Spool(Settings, frozen=True):
    folder: str | None = None
    max_mb: Annotated[float, Meta(gt=0)] = 1024


class CanBus(Settings, frozen=True):
    channel: str
    interface: str = "socketcan"  # any of python-can's
    name: str | None = None  # the `source` in the lake, if not the channel


class Obd(Settings, frozen=True):
    port: str = "auto"


class Gnss(Settings, frozen=True):
    port: str = "auto"


class AgentConfig(Settings, frozen=True, kw_only=True):
    tenant: Annotated[str, Meta(pattern=f"^{TENANT_PATTERN}$")]
    device: Annotated[str, Meta(pattern=f"^{DEVICE_PATTERN}$")]
    shard: Annotated[int, Meta(ge=0, lt=SHARDS)]
    key_id: Annotated[int, Meta(ge=0, lt=2**16)]
    key: Annotated[bytes, Meta(min_length=KEY_BYTES, max_length=KEY_BYTES)]  # base64
    location: Location = "coarse"
    # Under `none`: messages that hold a position, which never leave the vehicle.
    withheld_ids: tuple[int, ...] = ()
    withheld_pgns: tuple[int, ...] = ()
    broker: Broker = field(default_factory=Broker)
    spool: Spool = field(default_factory=Spool)
    can: tuple[CanBus, ...] = ()
    obd: Obd | None = None
    gnss: Gnss | None = None

    @property
    def address(self) -> Address:
        return Address(self.tenant, self.device)
