"""A reply is a value only if its service, PID, length and sender all fit. No I/O."""

import re
from functools import lru_cache

from odolake_agent.obd.exchange import CODE_SERVICES, Answer, Reply, Request, Service, Trouble
from odolake_dbc.obd.codes import codes_of
from odolake_dbc.obd.replies import REFUSAL, RESPONSE_PENDING, split_reply

_VIN = re.compile(rb"(?!(.)\1{16})[A-Z0-9]{17}")  # a blank ECU repeats one character
_PADDING = b"\0\xff "


def vet(request: Request, answer: Answer) -> Answer:
    """Keeps the replies that are values, each once. The others become troubles."""
    valid: dict[tuple[int, bytes], Reply] = {}
    troubles = list(answer.troubles)
    pending = set()
    for reply in answer.replies:
        payload = reply.payload
        if not request.may_answer(reply.ecu) or not request.is_answered_by(payload):
            troubles.append(Trouble.STRAY)
        elif payload[0] == REFUSAL and payload[2:3] == bytes([RESPONSE_PENDING]):
            pending.add(reply.ecu)
        elif payload[0] == REFUSAL:
            troubles.append(Trouble.REFUSED)
        elif _fits(request, payload):
            valid[reply.ecu, payload[: 2 if request.service == Service.LIVE else 1]] = reply
        else:
            troubles.append(Trouble.MALFORMED)
    troubles += [Trouble.PENDING] * len(pending - {ecu for ecu, _ in valid})
    return Answer(list(valid.values()), troubles)


@lru_cache(maxsize=64)
def pids_in(payload: bytes) -> tuple[tuple[int, bytes], ...]:
    """The PIDs of a service 01 reply and their data; none if it is not whole."""
    return tuple(split_reply(payload) or ())


def listed_pids(base: int, bitmap: bytes) -> list[int]:
    """Those that the reply to PID 00, 20, 40 and so on calls supported."""
    bits = int.from_bytes(bitmap)
    return [base + n for n in range(1, 33) if bits >> (32 - n) & 1 and base + n <= 0xFF]


def vin_in(payload: bytes) -> str | None:
    """Of a reply to 09 02 or to 22 F190, in both of which the text starts at the fourth byte."""
    text = payload[3:].strip(_PADDING)
    return text.decode() if _VIN.fullmatch(text) else None


def _fits(request: Request, payload: bytes) -> bool:
    if request.service == Service.LIVE:
        found = pids_in(payload)
        return bool(found) and all(pid in request.parameters for pid, _ in found)
    if request.service == Service.FREEZE_FRAME:
        return len(pids_in(b"\x41" + payload[1:2] + payload[3:])) == 1
    if request.service in CODE_SERVICES:
        return codes_of(payload) is not None
    return len(payload) > len(request.payload)
