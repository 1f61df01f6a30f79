"""The PIDs of service 01, as data/obd.dbc describes them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from types import MappingProxyType

from odolake_dbc.layout import Message
from odolake_dbc.shipped import obd_database

# These have a second byte only on an engine with more than two banks.
_TRIMS = (0x06, 0x07, 0x08, 0x09, 0x55, 0x56, 0x57, 0x58)
# These were shorter in the standard's earlier editions, and kept their layout as they grew.
_EARLIER_LENGTHS = {0x6D: 6, 0x6E: 5, 0x70: 9, 0x71: 5, 0x83: 5}


@dataclass(frozen=True)
class Pid:
    length: int  # data bytes
    message: Message  # its signals start at the first data byte
    # A length that some ECUs use instead. It can be told only if the PID is alone in its reply.
    other_length: int | None = None


@cache
def pids() -> Mapping[int, Pid]:
    """Includes 00, 20, 40 and so on, which list the PIDs that an ECU supports."""
    table = {}
    for message in obd_database().messages:
        number = message.can_id & 0xFF
        if number in _TRIMS:
            table[number] = Pid(1, message, message.length)
        else:
            table[number] = Pid(message.length, message, _EARLIER_LENGTHS.get(number))
    return MappingProxyType(table)
