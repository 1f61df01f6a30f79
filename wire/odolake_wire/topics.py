"""Who a message is from or for, and the MQTT topics that say so."""

import re
from typing import NamedTuple

from odolake_wire.errors import Reason, RefusedError

SHARDS = 64  # for ever: agents carry their shard in their configuration

# A tenant's name also has to serve in a bucket's name and on a file system that ignores case.
TENANT_PATTERN = r"[a-z0-9][a-z0-9_-]{0,39}"
DEVICE_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"

_UP = re.compile(rf"odolake/up/([0-9]{{1,2}})/({TENANT_PATTERN})\.({DEVICE_PATTERN})")


class Address(NamedTuple):
    tenant: str
    device: str

    def __str__(self) -> str:
        """One topic level, since a broker's ACL pattern for the user name must fill a level."""
        return f"{self.tenant}.{self.device}"


def up_topic(address: Address, shard: int) -> str:
    return f"odolake/up/{shard}/{address}"


def down_topic(address: Address) -> str:
    return f"odolake/down/{address}"


def shard_filter(shard: int | None) -> str:
    """For one shard, or for all."""
    return f"odolake/up/{'+' if shard is None else shard}/+"


def parse_up_topic(topic: str) -> tuple[Address, int]:
    match = _UP.fullmatch(topic)
    if not match:
        raise RefusedError(Reason.TOPIC)
    return Address(match[2], match[3]), int(match[1])
