"""Requests and replies, and what a link to the vehicle does with them."""

from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from typing import NamedTuple, Protocol, Self

from odolake_dbc.isotp import segment
from odolake_dbc.obd.ids import is_reply
from odolake_dbc.obd.replies import MAX_PIDS, REFUSAL
from odolake_wire.errors import OdolakeError
from odolake_wire.frames import EXTENDED, Frame, Frames
from odolake_wire.obd_config import MakerRequest

POSITIVE = 0x40  # added to the service in a reply
EXTENDED_REPLIES = EXTENDED | 0x18DAF100  # and the ECU's address

# Numbered as an ELM327 does. Of the four CAN ones, the odd ones have 29-bit ids.
CAN_PROTOCOLS = (6, 7, 8, 9)
PROTOCOL_NAMES = {
    1: "SAE J1850 PWM",
    2: "SAE J1850 VPW",
    3: "ISO 9141-2",
    4: "ISO 14230-4 KWP, slow start",
    5: "ISO 14230-4 KWP, fast start",
    6: "ISO 15765-4 CAN, 11-bit, 500 kbit/s",
    7: "ISO 15765-4 CAN, 29-bit, 500 kbit/s",
    8: "ISO 15765-4 CAN, 11-bit, 250 kbit/s",
    9: "ISO 15765-4 CAN, 29-bit, 250 kbit/s",
}


class Service(IntEnum):
    """Every service that can be sent. None of them changes anything in an ECU."""

    LIVE = 0x01
    FREEZE_FRAME = 0x02
    STORED_CODES = 0x03
    PENDING_CODES = 0x07
    VEHICLE = 0x09
    PERMANENT_CODES = 0x0A
    MAKER = 0x22


CODE_SERVICES = (Service.STORED_CODES, Service.PENDING_CODES, Service.PERMANENT_CODES)


class Trouble(StrEnum):
    """Why something gave no value. Each is the name of a health counter."""

    REFUSED = "obd_refused"
    PENDING = "obd_pending"  # the ECU asked for time, and then said no more
    NO_DATA = "obd_no_data"
    STRAY = "obd_stray"  # a reply to another request, or from another sender
    MALFORMED = "obd_malformed"
    UNKNOWN_COMMAND = "obd_unknown_command"
    BUS_ERROR = "obd_bus_error"
    ADAPTER_ERROR = "obd_adapter_error"
    ADAPTER_RESET = "obd_adapter_reset"
    TIMEOUT = "obd_timeout"


class LinkError(OdolakeError):
    """The adapter or interface is gone, or makes no sense: it has to be opened again."""


class Target(NamedTuple):
    """One ECU: the CAN ids that it hears and answers with."""

    request_id: int
    reply_id: int


def everyone_id(extended: bool) -> int:
    """The CAN id that every emissions ECU hears."""
    return EXTENDED | 0x18DB33F1 if extended else 0x7DF


@dataclass(frozen=True)
class Request:
    """The only thing that a link will send."""

    service: Service
    parameters: bytes = b""
    target: Target | None = None  # every emissions ECU if None

    def __post_init__(self) -> None:
        if self.service not in tuple(Service):
            raise ValueError(f"service {self.service:02X} is not one that only reads")
        if len(self.parameters) > MAX_PIDS:
            raise ValueError(f"a request holds at most {MAX_PIDS} bytes after its service")

    @classmethod
    def of_maker(cls, wanted: MakerRequest) -> Self:
        return cls(Service.MAKER, wanted.did.to_bytes(2), Target(*wanted.can_ids))

    @property
    def payload(self) -> bytes:
        return bytes([self.service]) + self.parameters

    def may_answer(self, can_id: int) -> bool:
        return can_id == self.target.reply_id if self.target else bool(is_reply(can_id))

    def is_answered_by(self, payload: bytes) -> bool:
        """Whether it is about this request. `vetting` decides if it is a value."""
        if payload[0] == REFUSAL:
            return payload[1:2] == self.payload[:1]
        if payload[0] != self.service + POSITIVE:
            return False
        if self.service == Service.LIVE:
            return len(payload) > 1 and payload[1] in self.parameters
        return payload[1:].startswith(self.parameters)


HELLO = Request(Service.LIVE, b"\x00")  # which every OBD-II vehicle answers


class Reply(NamedTuple):
    """A whole message that is not empty, in its CAN form whichever bus it came on."""

    time_us: int
    ecu: int  # the CAN id, with EXTENDED if 29-bit
    payload: bytes


@dataclass
class Answer:
    replies: list[Reply] = field(default_factory=list)
    troubles: list[Trouble] = field(default_factory=list)


def frames_of(replies: list[Reply], bus: str) -> Frames:
    return Frames.of(
        Frame(reply.time_us, bus, reply.ecu, data)
        for reply in replies
        for data in segment(reply.payload)
    )


class Link(Protocol):
    adapter: str
    protocol: int | None  # the last that worked
    on_can: bool

    @property
    def protocol_name(self) -> str: ...

    def hail(self) -> Answer:
        """Sends HELLO, on one protocol after another until the vehicle's is known."""

    def ask(self, request: Request, frames: int | None = None) -> Answer:
        """Given the number of `frames` to expect, it does not wait for more."""

    def rest(self) -> None:
        """From now until the next request, nothing is put on the bus."""

    def listen(self, seconds: float) -> set[int]:
        """Some of the CAN ids that are being sent. It takes `seconds`, and transmits nothing."""

    def voltage_v(self) -> float | None: ...

    def close(self) -> None: ...
