"""Diagnostic replies that a user's DBC describes, such as a maker's values behind service 22.

Such a message is laid out as a single frame is, however many frames carry it: one length byte,
the service as a multiplexer, then the identifier as a second one.
"""

from dataclasses import dataclass, replace

from odolake_dbc import isotp
from odolake_dbc.layout import Database, Message, Signal
from odolake_dbc.obd.ids import is_reply, request_id
from odolake_dbc.obd.replies import VEHICLE_INFORMATION

READ_BY_LOCAL_ID, READ_BY_ID = 0x61, 0x62  # the replies to services 21 and 22
VIN_IDS = (0xF190, 0xF802)
_FD_LENGTHS = (12, 16, 20, 24, 32, 48, 64)
_SERVICE_BITS = frozenset(range(8, 16))
_IDENTIFIER_BITS = {
    READ_BY_LOCAL_ID: frozenset(range(16, 24)),
    READ_BY_ID: frozenset(range(16, 32)),
}


@dataclass(frozen=True)
class Described:
    message: Message
    services: frozenset[int] | None  # first bytes of the replies that it is for; None if all

    def covers(self, service: int) -> bool:
        """Service 09 names the vehicle, and no DBC brings it out."""
        return service != VEHICLE_INFORMATION and (not self.services or service in self.services)


def described(message: Message) -> Described | None:
    """None if `message` is an ordinary frame and does not travel by ISO-TP."""
    if not isotp.may_carry(message.can_id):
        return None
    service = _service_signal(message)
    if service is None:
        transported = message.length > 8 and message.length not in _FD_LENGTHS
        return Described(message, None) if transported else None
    message = _under_identifier(message, service)
    # Some DBCs split the byte, and multiplex on the service without its 0x40.
    services = {value | 0x40 for value in _values_of(message, service)}
    return Described(message, frozenset(services))


def requests(database: Database) -> list[tuple[int, int]]:
    """The CAN id to ask on and the identifier to ask for, for each value behind service 22."""
    found: set[tuple[int, int]] = set()
    for reply in filter(None, map(described, database.messages)):
        ask_on, service = request_id(reply.message.can_id), _service_signal(reply.message)
        if ask_on and service and (identifier := _identifier(reply.message, service, READ_BY_ID)):
            found.update((ask_on, did) for did in _values_of(reply.message, identifier))
    return sorted((ask_on, did) for ask_on, did in found if did not in VIN_IDS)


def _service_signal(message: Message) -> Signal | None:
    for signal in message.signals:
        if signal.multiplexer is None and 8 in signal.bits and signal.bits <= _SERVICE_BITS:
            values = _values_of(message, signal)
            reads = signal.length == 8 and not values.isdisjoint(_IDENTIFIER_BITS)
            # A multiplexer that counts battery cells reaches those values too, but from below.
            reads = reads and min(values) > 0x40
            if reads or (values and is_reply(message.can_id)):
                return signal
    return None


def _identifier(message: Message, service: Signal, reply: int) -> Signal | None:
    for signal in message.signals:
        values = {value | 0x40 for value in signal.multiplexer_values}
        chosen = signal.multiplexer == service.name and reply in values
        readable = signal.big_endian or signal.length == 8
        if chosen and readable and signal.bits == _IDENTIFIER_BITS[reply]:
            return signal
    return None


def _under_identifier(message: Message, service: Signal) -> Message:
    """DBCs in use leave out the second level of multiplexing. A signal whose multiplexer value is
    too large for a service means an identifier; one with no multiplexer, in a message that knows
    one identifier, would otherwise be read from the ECU's every other reply too."""
    identifier = _identifier(message, service, READ_BY_ID)
    identifier = identifier or _identifier(message, service, READ_BY_LOCAL_ID)
    if identifier is None:
        return message
    signals = [
        replace(signal, multiplexer=identifier.name)
        if signal.multiplexer == service.name and max(signal.multiplexer_values, default=0) > 0xFF
        else signal
        for signal in message.signals
    ]
    message = replace(message, signals=tuple(signals))
    known = tuple(_values_of(message, identifier))
    if len(known) == 1 and len(_values_of(message, service)) == 1:
        signals = [
            replace(signal, multiplexer=identifier.name, multiplexer_values=known)
            if signal.multiplexer is None and min(signal.bits) > max(identifier.bits)
            else signal
            for signal in signals
        ]
    return replace(message, signals=tuple(signals))


def _values_of(message: Message, multiplexer: Signal) -> set[int]:
    children = (signal for signal in message.signals if signal.multiplexer == multiplexer.name)
    return {value for signal in children for value in signal.multiplexer_values}
