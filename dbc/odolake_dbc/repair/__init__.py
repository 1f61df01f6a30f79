"""DBCs as people write them: what can be understood, and in words what had to be mended.

cantools is the oracle of this reading, not its parser. Mending has to understand every statement
anyway, and importing cantools loads python-can, and with it asammdf and pandas where they are
installed, which takes longer than decoding a few million frames does.
"""

import re

from odolake_dbc.layout import Database, Message
from odolake_dbc.repair.draft import Draft, DraftMessage, draft_of, key_of
from odolake_dbc.repair.signals import signals_of
from odolake_dbc.repair.syntax import Repairs
from odolake_dbc.repair.text import text_of
from odolake_wire.frames import EXTENDED, ID_MASK, format_id

_PSEUDO_NAME, _PSEUDO_ID = "VECTOR__INDEPENDENT_SIG_MSG", 0xC000_0000
_J1939_PROTOCOLS = re.compile(r"J1939|ISO ?11783|NMEA ?2000", re.IGNORECASE)
_FORMATS_AS_NUMBERS = ("StandardCAN", "ExtendedCAN", "reserved", "J1939PG")
_NULL_ADDRESS = 0xFE


def mend(text: str) -> str:
    """A DBC that any tool reads, with exactly the messages and signals that odolake decodes."""
    return text_of(understand(text))


def understand(text: str) -> Database:
    repairs = Repairs()
    draft = draft_of(text, repairs)
    by_id: dict[int, list[Message]] = {}
    for written in draft.messages:
        if message := _message(written, draft, repairs):
            by_id.setdefault(message.can_id, []).append(message)
    messages = [kept for rivals in by_id.values() if (kept := _only(rivals, repairs))]
    _note_strays(draft, repairs)
    return Database(tuple(messages), repairs.in_words())


def _message(written: DraftMessage, draft: Draft, repairs: Repairs) -> Message | None:
    can_id = key_of(written.written_id)
    name = draft.attributes.get(("SystemMessageLongSymbol", can_id, "")) or written.name
    if written.name == _PSEUDO_NAME or can_id == _PSEUDO_ID:
        for line in written.signals:
            repairs.leave_out("in no message", line["name"])
        return None
    if can_id & ~(EXTENDED | ID_MASK):
        repairs.leave_out("its id is wider than 29 bits", name)
        return None
    if can_id != written.written_id:
        repairs.note("Added the extended flag to a 29-bit id", name)
    signals = tuple(signals_of(written, name, draft, repairs))
    odd = [name] if not _is_name(name) else []
    for each in odd + [f"{name}.{signal.name}" for signal in signals if not _is_name(signal.name)]:
        repairs.note("Kept a name that DBC does not allow", each)
    return Message(name, can_id, written.length, signals, _is_j1939(can_id, draft))


def _is_name(name: str) -> bool:
    return name.isascii() and name.isidentifier()


def _only(rivals: list[Message], repairs: Repairs) -> Message | None:
    """Of messages with one id, the one that they agree on."""
    telling = [message for message in rivals if message.signals] or rivals[-1:]
    names = f"{' and '.join(message.name for message in rivals)} ({format_id(rivals[0].can_id)})"
    if any(message.signals != telling[-1].signals for message in telling[:-1]):
        repairs.leave_out("different messages have one id", names)
        return None
    if len(rivals) > 1:
        repairs.note("Read a repeated message once", names)
    return telling[-1]


def _is_j1939(can_id: int, draft: Draft) -> bool:
    def frame_format(of: int) -> str:
        value = draft.attributes.get(("VFrameFormat", of, ""), "")
        formats = enumerate(draft.frame_formats or _FORMATS_AS_NUMBERS)
        return next((name for index, name in formats if str(index) == value), value)

    if not can_id & EXTENDED:
        return False
    own = frame_format(can_id)
    if (own or frame_format(-1)) == "J1939PG":
        return True
    protocols = (draft.attributes.get(("ProtocolType", of, "")) for of in (None, -1))
    if not _J1939_PROTOCOLS.match(next(filter(None, protocols), "")):
        return False
    # A J1939 file may mark plain messages. But no sender has the null address: it stands for any.
    return not own or can_id & 0xFF == _NULL_ADDRESS


def _note_strays(draft: Draft, repairs: Repairs) -> None:
    known = {
        (key_of(message.written_id), name)
        for message in draft.messages
        for name in (*(line["name"] for line in message.signals), *message.unreadable)
    }
    for what, said in (
        ("value names", draft.choices),
        ("a SIG_VALTYPE_", draft.floating),
        ("a SG_MUL_VAL_", draft.switches),
    ):
        for can_id, name in (key for key in said if key not in known):
            where = f"{name} ({format_id(can_id)})"
            repairs.note(f"Dropped {what} for a signal that is not there", where)
