"""The frames of one ECU's reply id to series."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from odolake_dbc import isotp
from odolake_dbc.extract import Payloads, decode_message
from odolake_dbc.layout import Message, Signal
from odolake_dbc.obd import codes, replies
from odolake_dbc.obd.ids import is_reply, is_request
from odolake_dbc.obd.makers import READ_BY_ID, VIN_IDS, Described
from odolake_dbc.obd.ranges import rescaled
from odolake_dbc.obd.replies import CURRENT_DATA, FREEZE_FRAME, REFUSAL
from odolake_dbc.obd.table import pids
from odolake_dbc.reading import Reading
from odolake_dbc.series import Series, Tally, groups
from odolake_dbc.transfers import Index, Transfers, first_bytes
from odolake_wire import names
from odolake_wire.frames import Frames

_FREEZE_FRAME_CODE = 0x02  # the PID that names the fault which a freeze frame was taken for


def decode_replies(
    reading: Reading, can_id: int, rows: Index, described: Described | None
) -> Iterator[Series]:
    """`described` is what the user's DBC says of this id. It wins for the services that it knows;
    trouble codes are read regardless, since the fault history is made of them."""
    frames, tally, standard = reading.frames, reading.tally, is_reply(can_id)
    received, malformed = isotp.receive(frames, reading.origin, rows)
    tally.skip("bad_reply", malformed)
    tally.skip("broken_transfer", received.broken)
    whole = received.transfers
    if standard:
        repeated = replies.repeats(whole, frames, reading.origin)
        tally.skip("repeated_reply", len(whole.take(repeated).without_context(frames)))
        whole = whole.take(~repeated)
    whole = whole.without_context(frames)

    theirs: list[Transfers] = []
    standard_values: list[Series] = []
    order, parts = groups(services := whole.byte(0))
    for part in parts:
        service, own = int(services[order[part.start]]), whole.take(order[part])
        if service == REFUSAL:
            tally.skip("refused", (own.byte(2) != replies.RESPONSE_PENDING).sum())
        elif standard and service in codes.MESSAGES:
            yield from _trouble_codes(reading, service, own)
        elif described and described.covers(service):
            theirs += _for_their_message(service, own)
        elif standard and service in (CURRENT_DATA, FREEZE_FRAME):
            standard_values += _pid_values(reading, service, own)
        else:
            tally.skip("other_service", len(own))
    yield from rescaled(standard_values)
    if described and theirs:
        yield from _after_length_byte(reading, described.message, Transfers.merge(theirs))


def asks(frames: Frames, can_id: int, rows: Index) -> NDArray[np.bool_]:
    """Which frames are a tester's requests and flow control. They hold no value."""
    if not (is_request(can_id) or isotp.may_carry(can_id)):
        return np.zeros(len(rows), np.bool_)
    data = first_bytes(frames, rows)
    if is_request(can_id):
        asking = data[:, 0] >> 4 <= isotp.FLOW_CONTROL
    else:  # makers choose their own ids, so there they are told by their look
        reads = np.isin(data.view(">u2")[:, 0], (0x02_21, 0x03_22))
        asking = reads | (data[:, 0] == isotp.FLOW_CONTROL << 4)
    return np.asarray(asking)


def _pid_values(reading: Reading, service: int, own: Transfers) -> Iterator[Series]:
    pieces = replies.split(own, service)
    reading.tally.skip("bad_reply", (~pieces.fits).sum())
    # A sensor that the vehicle does not have is no fault of the reply's, and is not counted.
    reading = replace(reading, tally=Tally())
    order, parts = groups(pieces.pid)
    for part in parts:
        pid, data = int(pieces.pid[order[part.start]]), pieces.data.take(order[part])
        message = pids()[pid].message
        if service == CURRENT_DATA:
            yield from reading.signals(message, data, _available)
            continue
        # Only frame 0 is the standard's; what the others belong to is up to the maker.
        data = data.take(data.buffer[data.start - 1] == 0)
        if pid == _FREEZE_FRAME_CODE:
            reply, code = codes.listed(data, offset=0)
            yield from reading.codes(names.FREEZE_FRAME, data.row[reply], code, codes.code_name)
        elif pid % 0x20:
            yield from reading.signals(replace(message, name=names.FREEZE_FRAME), data, _available)


def _available(signal: Signal, raw: NDArray[Any]) -> NDArray[np.bool_] | None:
    void = [value for value, name in signal.choices.items() if name == "Not available"]
    return ~np.isin(raw, void) if void else None


def _trouble_codes(reading: Reading, service: int, own: Transfers) -> Iterator[Series]:
    whole = codes.is_whole(own)
    reading.tally.skip("bad_reply", (~whole).sum())
    own = own.take(whole)
    read, code = codes.listed(own)
    return reading.code_reads(codes.MESSAGES[service], own.row, read, code, codes.code_name)


def _for_their_message(service: int, own: Transfers) -> list[Transfers]:
    if service == READ_BY_ID:
        return [own.take(~np.isin(own.byte(1) << 8 | own.byte(2), VIN_IDS))]
    if service != CURRENT_DATA:
        return [own]
    # A DBC can describe only one PID a reply, so each PID becomes a reply of its own.
    pieces = replies.split(own, service)
    data = pieces.data
    single = replace(data, start=data.start - 2, length=data.length + 2)
    copied = single.matrix(int(single.length.max(initial=1)))
    copied[:, 0] = service
    single = replace(single, start=np.arange(len(single)) * copied.shape[1], buffer=copied.ravel())
    # One that starts with a PID of the standard's and does not fit is wrong by any DBC.
    return [single, own.take(~pieces.fits & ~np.isin(own.byte(1), list(pids())))]


def _after_length_byte(reading: Reading, message: Message, own: Transfers) -> Iterator[Series]:
    buffer = np.pad(own.buffer, (1, 0))
    shifted = replace(own, length=own.length + 1, buffer=buffer)
    payloads = Payloads.of_transfers(reading.frames, reading.origin, shifted, message)
    payloads.data[:, 0] = own.length.astype(np.uint8)
    return decode_message(reading.source, message, payloads, reading.tally)
