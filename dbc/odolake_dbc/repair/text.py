"""A Database as the text of a DBC that strict parsers take."""

import re
from collections.abc import Iterator
from itertools import groupby

from odolake_dbc.layout import Database, Message, Signal

_HEADER = 'VERSION ""\n\nNS_ :\n\nBS_:\n\nBU_:\n'
_DEFINITIONS = """\
BA_DEF_ BO_ "VFrameFormat" ENUM "StandardCAN","ExtendedCAN","reserved","J1939PG";
BA_DEF_ BO_ "SystemMessageLongSymbol" STRING ;
BA_DEF_ SG_ "SystemSignalLongSymbol" STRING ;
BA_DEF_DEF_ "VFrameFormat" "";
BA_DEF_DEF_ "SystemMessageLongSymbol" "";
BA_DEF_DEF_ "SystemSignalLongSymbol" "";"""
_SECTIONS = ("CM_", "BA_DEF_", "BA_", "VAL_", "SIG_VALTYPE_", "SG_MUL_VAL_")


def text_of(database: Database) -> str:
    definitions = [line for message in database.messages for line in _definition(message)]
    remarks = [_DEFINITIONS, *(line for each in database.messages for line in _remarks(each))]
    remarks.sort(key=lambda line: _SECTIONS.index(line.partition(" ")[0]))
    return "\n".join([_HEADER, *definitions, *remarks, ""])


def _symbol(name: str) -> str:
    """A name that DBC allows. Where it differs, an attribute gives the real one."""
    symbol = re.sub(r"[^A-Za-z0-9_]", lambda odd: f"_{ord(odd[0]):X}", name)
    return f"_{symbol}" if symbol[0].isdigit() else symbol


def _quoted(text: str) -> str:
    return '"{}"'.format(text.rstrip("\\").replace('"', '\\"'))


def _definition(message: Message) -> Iterator[str]:
    yield f"BO_ {message.can_id} {_symbol(message.name)}: {message.length} Vector__XXX"
    switches = {signal.multiplexer for signal in message.signals}
    for signal in message.signals:
        selected = f"m{signal.multiplexer_values[0]}" if signal.multiplexer else ""
        marker = selected + ("M" if signal.name in switches else "")
        kind = f"{0 if signal.big_endian else 1}{'-' if signal.signed else '+'}"
        limits = "0|0" if signal.minimum is None else f"{signal.minimum}|{signal.maximum}"
        yield (
            f" SG_ {f'{_symbol(signal.name)} {marker}'.strip()} : {signal.start}|{signal.length}"
            f"@{kind} ({signal.scale},{signal.offset}) [{limits.replace('inf', '1e999')}]"
            f" {_quoted(signal.unit)} Vector__XXX"
        )
    yield ""


def _remarks(message: Message) -> Iterator[str]:
    if message.j1939:
        yield f'BA_ "VFrameFormat" BO_ {message.can_id} 3;'
    if _symbol(message.name) != message.name:
        yield f'BA_ "SystemMessageLongSymbol" BO_ {message.can_id} {_quoted(message.name)};'
    nested = len({signal.multiplexer for signal in message.signals} - {None}) > 1
    nested |= any(len(signal.multiplexer_values) > 1 for signal in message.signals)
    for signal in message.signals:
        subject = f"{message.can_id} {_symbol(signal.name)}"
        if signal.comment:
            yield f"CM_ SG_ {subject} {_quoted(signal.comment)};"
        if _symbol(signal.name) != signal.name:
            yield f'BA_ "SystemSignalLongSymbol" SG_ {subject} {_quoted(signal.name)};'
        if signal.choices:
            pairs = " ".join(f"{raw} {_quoted(name)}" for raw, name in signal.choices.items())
            yield f"VAL_ {subject} {pairs} ;"
        if signal.floating:
            yield f"SIG_VALTYPE_ {subject} : {signal.length // 32};"
        if nested and signal.multiplexer:
            yield f"SG_MUL_VAL_ {subject} {_symbol(signal.multiplexer)} {_ranges(signal)};"


def _ranges(signal: Signal) -> str:
    numbered = enumerate(signal.multiplexer_values)
    runs = ([value for _, value in run] for _, run in groupby(numbered, lambda at: at[1] - at[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" for run in runs)
