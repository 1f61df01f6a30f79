"""A DBC's statements gathered by message, as they are written: nothing is judged yet."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from odolake_dbc.repair.syntax import NO_STATEMENT, Repairs, statements
from odolake_wire.frames import EXTENDED

_WHOLE = r"(?:0[xX][0-9a-fA-F]{1,16}|\d{1,20})"
_REAL = r"[-+]?(?:\d{1,400}\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_MESSAGE = re.compile(rf"({_WHOLE})\s++([^:]*[^:\s])\s*:\s*({_WHOLE})?")
_SIGNAL = re.compile(
    rf"""(?P<name>[^\s:]+) (?:\s+(?P<marker>[^\s:]+))? \s*:\s*
    (?P<start>\d{{1,9}}) \s*\|\s* (?P<length>\d{{1,9}}) \s*@\s* (?P<order>[01]) \s*
    (?P<sign>[-+]) \s* \(\s* (?P<scale>{_REAL}) \s*,\s* (?P<offset>{_REAL}) \s*\) \s*
    (?:\[\s* (?P<minimum>{_REAL}) \s*\|\s* (?P<maximum>{_REAL}) \s*\] | \[[^\]]*\])? \s*
    (?:"(?P<unit>(?:\\"|[^"])*)" | [^\W\d] | \Z)""",
    re.VERBOSE,
)
_ABOUT_SIGNAL = re.compile(rf'({_WHOLE})\s+([^\s:"]+)\s*:?\s*(.*)', re.DOTALL)
_CHOICE = re.compile(rf'(-?{_WHOLE})(?:\.0*)?\s*"((?:\\"|[^"])*)"')
_RANGES = re.compile(r"(\S+)\s+((?>\d{1,20}\s*-\s*\d{1,20}+[\s,]*+)++)")
_ATTRIBUTE = re.compile(rf'"(\w+)"\s*(?:(?:BO_|SG_)\s+({_WHOLE})\s+([^\s"]+\s+)?)?(.*)', re.DOTALL)
_READ_ATTRIBUTES = ("ProtocolType", "VFrameFormat", "SystemMessageLong", "SystemSignalLong")

SignalKey = tuple[int, str]


@dataclass
class DraftMessage:
    written_id: int
    name: str
    length: int
    signals: list[re.Match[str]] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)  # names of signals


@dataclass
class Draft:
    """What is said about a signal is None if it could not be read."""

    messages: list[DraftMessage] = field(default_factory=list)
    comments: dict[SignalKey, str] = field(default_factory=dict)
    choices: dict[SignalKey, dict[int, str]] = field(default_factory=dict)
    floating: dict[SignalKey, bool | None] = field(default_factory=dict)
    switches: dict[SignalKey, tuple[str, list[range]] | None] = field(default_factory=dict)
    # By attribute, id and signal. The file's own has neither, and a default has the id -1.
    attributes: dict[tuple[str, int | None, str], str] = field(default_factory=dict)
    frame_formats: list[str] = field(default_factory=list)
    tables: dict[str, dict[int, str]] = field(default_factory=dict)


def key_of(written_id: int) -> int:
    """An id too wide for 11 bits is extended, whether or not it has the flag."""
    return written_id | EXTENDED if written_id > 0x7FF else written_id


def draft_of(text: str, repairs: Repairs) -> Draft:
    draft, seen = Draft(), set()
    message: DraftMessage | None = None
    for keyword, body, line in statements(text, repairs):
        seen.add(keyword)
        if keyword == "SG_" or (keyword == NO_STATEMENT and re.search(r"\d\|\d+@", body)):
            signal = _SIGNAL.match(body) if keyword else None
            name = re.split(r"[\s:]", body)[0] if keyword and body else f"line {line}"
            if message is None:
                repairs.leave_out("under no readable BO_ line", name)
            elif signal:
                message.signals.append(signal)
            else:
                message.unreadable.append(name)
        elif keyword == "BO_" and (match := _MESSAGE.match(body)):
            message = DraftMessage(_whole(match[1]), match[2], _whole(match[3] or "0"))
            draft.messages.append(message)
        elif keyword in ("BO_", NO_STATEMENT):
            # It may have begun a message, and its signals must not pass to the one before.
            message = None
            repairs.note("Passed over text that is not DBC", f"line {line}")
        elif keyword in _READERS and (fault := _READERS[keyword](draft, body)):
            repairs.note(fault, f"line {line}")
    if "NS_" in seen and not seen & {"BS_", "BU_"}:
        repairs.note("Did without the lines that end the header", "BS_ and BU_")
    return draft


def number(text: str) -> float:
    """Whole numbers stay whole, so that wide signals scale exactly."""
    return int(text) if text.lstrip("+-").isdigit() and len(text) < 300 else float(text)


def unescaped(text: str) -> str:
    return text.replace('\\"', '"')


def _whole(text: str) -> int:
    return int(text, 16 if "x" in text.lower() else 10)


def _unquoted(text: str) -> str:
    return unescaped(text.strip().removeprefix('"').removesuffix('"'))


def _about_signal(body: str) -> tuple[SignalKey, str] | None:
    match = _ABOUT_SIGNAL.match(body)
    return ((key_of(_whole(match[1])), match[2]), match[3]) if match else None


def _comment(draft: Draft, body: str) -> str | None:
    if body[:1].isdigit():
        return "Took a comment without BO_ to be about its message"
    if body.startswith("SG_"):
        if not (about := _about_signal(body[3:].lstrip())):
            return "Dropped a signal's comment that names no signal"
        draft.comments[about[0]] = _unquoted(about[1])
    return None


def _pairs(text: str) -> dict[int, str]:
    return {_whole(raw): unescaped(name) for raw, name in _CHOICE.findall(text)}


def _table(draft: Draft, body: str) -> None:
    name, *rest = body.split(None, 1) or [""]
    draft.tables[name] = _pairs("".join(rest))


def _choices(draft: Draft, body: str) -> None:
    if (about := _about_signal(body)) and (pairs := draft.tables.get(about[1]) or _pairs(about[1])):
        draft.choices[about[0]] = pairs


def _value_type(draft: Draft, body: str) -> str | None:
    if not (about := _about_signal(body)):
        return "Passed over a SIG_VALTYPE_ that names no signal"
    draft.floating[about[0]] = {"0": False, "1": True, "2": True}.get(about[1])
    return None


def _switch(draft: Draft, body: str) -> str | None:
    if not (about := _about_signal(body)):
        return "Passed over a SG_MUL_VAL_ that names no signal"
    key, match = about[0], _RANGES.fullmatch(about[1])
    before = draft.switches.get(key, (match[1], [])) if match else None
    if match is None or before is None or before[0] != match[1]:
        draft.switches[key] = None
        return None
    ranges = [range(int(a), int(b) + 1) for a, b in re.findall(r"(\d+)\s*-\s*(\d+)", match[2])]
    draft.switches[key] = match[1], [*before[1], *ranges]
    return None


def _attribute(draft: Draft, body: str, default: bool = False) -> None:
    if body[1:].startswith(_READ_ATTRIBUTES) and (match := _ATTRIBUTE.match(body)):
        can_id = -1 if default else key_of(_whole(match[2])) if match[2] else None
        draft.attributes[match[1], can_id, (match[3] or "").strip()] = _unquoted(match[4])


def _definition(draft: Draft, body: str) -> None:
    if match := re.match(r'BO_\s+"VFrameFormat"\s+ENUM(.*)', body, re.DOTALL):
        draft.frame_formats = re.findall(r'"([^"]*)"', match[1])


_READERS: dict[str, Callable[[Draft, str], Any]] = {
    "CM_": _comment,
    "VAL_": _choices,
    "VAL_TABLE_": _table,
    "SIG_VALTYPE_": _value_type,
    "SG_MUL_VAL_": _switch,
    "BA_": _attribute,
    "BA_DEF_": _definition,
    "BA_DEF_DEF_": lambda draft, body: _attribute(draft, body, default=True),
}
