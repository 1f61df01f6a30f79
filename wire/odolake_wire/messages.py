"""What goes inside a seal. Fields are only ever added at the end, with a default."""

from enum import IntEnum
from typing import Annotated, TypeVar

import msgspec

from odolake_wire.errors import Reason, RefusedError

STREAM_BYTES = 16
MAX_SEQUENCE = 2**48

Stream = Annotated[bytes, msgspec.Meta(min_length=STREAM_BYTES, max_length=STREAM_BYTES)]
Sequence = Annotated[int, msgspec.Meta(ge=0, lt=MAX_SEQUENCE)]


class Message(msgspec.Struct, frozen=True, array_like=True):
    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)


class Report(Message, frozen=True):
    """What a live agent runs. It rides on each delivery, and so needs no resending of its own."""

    profile: Sequence  # the version in force; 0 if none
    profile_seen: Sequence  # the newest that it has been offered, whether or not it worked
    profile_error: Annotated[str, msgspec.Meta(max_length=200)] = ""
    agent: Annotated[str, msgspec.Meta(max_length=40)] = ""  # its version


class Delivery(Message, frozen=True):
    """One sending of one batch (Kind.BATCH). With the device, stream and sequence identify it."""

    stream: Stream
    sequence: Sequence
    packed: bytes
    offset_us: Annotated[int, msgspec.Meta(ge=-(2**62), le=2**62)] = 0  # batch time to UTC
    estimated: bool = False  # the boot that made the batch never had a trusted time
    attempt: int = 0  # random at each sending, and echoed by the receipt
    backlog: int = 0  # batches in the spool
    report: Report | None = None  # None from a replay, which takes no profile


class Verdict(IntEnum):
    STORED = 0  # the lake has it: delete it
    DROPPED = 1  # erased or past retention: delete it
    REFUSED = 2  # it cannot be taken as it is: set it aside
    LATER = 3  # keep it, and send it again after a pause


class Receipt(Message, frozen=True):
    """STORED and DROPPED hold for ever. The others hold only for the attempt that they echo."""

    stream: Stream
    sequence: Sequence
    verdict: Verdict
    attempt: int = 0
    reason: str = ""


class Acknowledgement(Message, frozen=True):
    receipts: tuple[Receipt, ...]


class TimeRequest(Message, frozen=True):
    nonce: Annotated[bytes, msgspec.Meta(max_length=32)]


class TimeReply(Message, frozen=True):
    nonce: bytes
    time_us: int


class ProfileOffer(Message, frozen=True):
    """Answers a delivery that reports an older profile (Kind.PROFILE)."""

    version: Sequence
    attempt: int  # that delivery's, which shows a gateway with no memory that this is no replay
    content: bytes  # an odolake_wire.profile.Resolved, in MessagePack


M = TypeVar("M", bound=Message)


def decode(plain: bytes, expected: type[M]) -> M:
    try:
        return msgspec.msgpack.decode(plain, type=expected)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise RefusedError(Reason.MALFORMED, str(error)) from error
