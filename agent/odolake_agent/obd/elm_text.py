"""What an ELM327 prints, turned into lines and then into replies. No I/O."""

import re
from collections.abc import Iterable

from odolake_agent.obd import legacy
from odolake_agent.obd.exchange import Answer, Reply, Trouble
from odolake_agent.obd.reassembly import Reassembly
from odolake_wire.frames import EXTENDED

PROMPT = ">"
LONGEST_LINE = 200  # the longest real one, a 29-bit frame with an error after it, has about 50
BANNER = re.compile(r"(ELM|STN|OBD)[ -~]*|[!-~][ -~]* v\d+\.\d+[ -~]*", re.IGNORECASE)

_PROGRESS = re.compile(r"^(SEARCHING\.*|BUSINIT:?\.*(OK)?)")
_HEX = re.compile("[0-9A-F]+")
_MESSAGES = {
    Trouble.NO_DATA: re.compile("NODATA|UNABLETOCONNECT"),
    Trouble.UNKNOWN_COMMAND: re.compile(r"^\?$"),
    Trouble.ADAPTER_RESET: re.compile(r"LVRESET|ERR\d\d|LPALERT|ELM\d|STN\d"),
    Trouble.BUS_ERROR: re.compile("ERROR|BUSBUSY"),
    Trouble.ADAPTER_ERROR: re.compile("STOPPED|BUFFERFULL|ACTALERT|OUTOFMEMORY"),
}


class Lines:
    """Splits output into lines and prompts, the same however it is chunked."""

    def __init__(self) -> None:
        self._partial = b""

    def feed(self, data: bytes) -> list[str]:
        # The datasheet warns of stray NULs. Any other odd byte stays, and spoils its line.
        text = self._partial + data.replace(b"\0", b"")
        *lines, partial = text.replace(b">", b"\r>\r").replace(b"\n", b"\r").split(b"\r")
        self._partial = partial[:LONGEST_LINE]
        stripped = (line[:LONGEST_LINE].strip() for line in lines)
        return [line.decode("ascii", "replace") for line in stripped if line]

    @property
    def partial(self) -> str:
        return self._partial.decode("ascii", "replace")


def squeezed(line: str) -> str:
    return _PROGRESS.sub("", line.replace(" ", "").upper())


def is_hex(text: str) -> bool:
    return bool(_HEX.fullmatch(text))


def trouble_of(text: str) -> Trouble:
    """What a squeezed line that is not a frame means."""
    known = (trouble for trouble, pattern in _MESSAGES.items() if pattern.search(text))
    return next(known, Trouble.MALFORMED)


def read_answer(lines: Iterable[str], time_us: int, complete: bool = True) -> tuple[Answer, bool]:
    """The replies in lines printed with headers on, and whether they came on CAN.

    A line's own shape tells its bus: clones misreport the protocol that they found.
    """
    answer = Answer(troubles=[] if complete else [Trouble.TIMEOUT])
    reassembly = Reassembly(answer)
    messages: list[Reply] = []
    for text in filter(None, map(squeezed, lines)):
        if not is_hex(text):
            answer.troubles.append(trouble_of(text))
        elif len(text) % 2 == 0 and (message := legacy.read_message(bytes.fromhex(text), time_us)):
            messages.append(message)
        elif frame := _can_frame(text):
            reassembly.feed(time_us, *frame)
        else:
            answer.troubles.append(Trouble.MALFORMED)
    reassembly.finish()
    answer.replies += legacy.join_messages(messages, whole=not answer.troubles)
    return answer, not messages


def can_id_of(digits: str) -> int | None:
    """Of three digits or of eight."""
    number = int(digits, 16)
    if len(digits) == 3:
        return number if number <= 0x7FF else None
    return number | EXTENDED if len(digits) == 8 and number < 2**29 else None


def _can_frame(text: str) -> tuple[int, bytes] | None:
    width = 3 if len(text) % 2 else 8
    can_id, data = can_id_of(text[:width]), bytes.fromhex(text[width:])
    if can_id is None or not 0 < len(data) <= 8:
        return None
    # A single frame is shown with all of its padding or none. If bytes were lost on the serial
    # line, padding would otherwise move up into the value.
    if data[0] < 8 and len(data) not in (data[0] + 1, 8):
        return None
    return can_id, data
