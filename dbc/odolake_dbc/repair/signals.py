"""The signals of one message that can be understood. The others are named and left out."""

import math
import re
from collections import Counter
from dataclasses import replace

from odolake_dbc.layout import Signal
from odolake_dbc.repair.draft import Draft, DraftMessage, key_of, number, unescaped
from odolake_dbc.repair.syntax import Repairs

_LONGEST_TRANSFER_BYTES = 4095  # ISO-TP's; J1939's is shorter
_MAX_MULTIPLEXER_VALUES = 1 << 16
_MARKER = re.compile(r"(?:m(?P<value>\d{1,20}))?(?P<switch>M)?")


class _UnclearError(Exception):
    """Why a signal is left out."""


def signals_of(message: DraftMessage, name: str, draft: Draft, repairs: Repairs) -> list[Signal]:
    can_id = key_of(message.written_id)

    def long_name(short: str) -> str:
        return draft.attributes.get(("SystemSignalLongSymbol", can_id, short)) or short

    for short in message.unreadable:
        repairs.leave_out("its SG_ line cannot be read", f"{name}.{short}")
    lines = list({line.groups(): line for line in message.signals}.values())
    if len(lines) < len(message.signals):
        repairs.note("Read a repeated SG_ line once", name)
    uses = Counter(long_name(line["name"]) for line in lines)
    switches = [line for line in lines if (line["marker"] or "").endswith("M")]
    kept: dict[str, Signal] = {}
    for line in lines:
        full = long_name(line["name"])
        try:
            if uses[full] > 1:
                raise _UnclearError("two different signals have this name")
            signal = _signal(line, full, can_id, draft)
            if switch := _switch(line, switches, bool(message.unreadable), can_id, draft):
                signal = replace(
                    signal, multiplexer=long_name(switch[0]), multiplexer_values=switch[1]
                )
            kept[full] = signal
        except _UnclearError as why:
            repairs.leave_out(str(why), f"{name}.{full}")
    reachable = _reachable(kept)
    for lost in (full for full in kept if full not in reachable):
        repairs.leave_out("its multiplexer is missing", f"{name}.{lost}")
    return [signal for full, signal in kept.items() if full in reachable]


def _signal(line: re.Match[str], name: str, can_id: int, draft: Draft) -> Signal:
    key = can_id, line["name"]
    floating = draft.floating.get(key, False)
    limits = line["minimum"], line["maximum"]
    limited = limits[0] and limits != ("0", "0")
    signal = Signal(
        name=name,
        start=int(line["start"]),
        length=int(line["length"]),
        big_endian=line["order"] == "0",
        signed=line["sign"] == "-",
        floating=bool(floating),
        scale=number(line["scale"]),
        offset=number(line["offset"]),
        unit=unescaped(line["unit"] or ""),
        minimum=number(limits[0]) if limited else None,
        maximum=number(limits[1]) if limited else None,
        comment=draft.comments.get(key, ""),
        choices=draft.choices.get(key, {}),
    )
    if signal.length == 0:
        raise _UnclearError("it has no bits")
    if signal.length > 64:
        raise _UnclearError("wider than 64 bits")
    if signal.bytes_needed > _LONGEST_TRANSFER_BYTES:
        raise _UnclearError("outside any possible frame")
    if floating is None:
        raise _UnclearError("its SIG_VALTYPE_ cannot be read")
    if floating and signal.length not in (32, 64):
        raise _UnclearError("a float of neither 32 nor 64 bits")
    if not (math.isfinite(signal.scale) and math.isfinite(signal.offset)):
        raise _UnclearError("its factor or offset is out of range")
    return signal


def _switch(
    line: re.Match[str], switches: list[re.Match[str]], doubt: bool, can_id: int, draft: Draft
) -> tuple[str, tuple[int, ...]] | None:
    """The signal's multiplexer and the values that select it, if it has one."""
    key = can_id, line["name"]
    if not line["marker"] and key not in draft.switches:
        return None
    marker = _MARKER.fullmatch(line["marker"] or "")
    if key in draft.switches:
        if (stated := draft.switches[key]) is None:
            raise _UnclearError("its SG_MUL_VAL_ is unclear")
        name, ranges = stated
        if sum(max(each.stop - each.start, 0) for each in ranges) > _MAX_MULTIPLEXER_VALUES:
            raise _UnclearError(f"more than {_MAX_MULTIPLEXER_VALUES} multiplexer values select it")
        if not any(ranges):
            raise _UnclearError("its SG_MUL_VAL_ is unclear")
        return name, tuple(sorted({value for each in ranges for value in each}))
    if marker is None:
        raise _UnclearError("its multiplexer mark is none of M, m1 and m1M")
    if marker["value"] is None:
        return None
    others = [switch["name"] for switch in switches if switch is not line]
    if not others:
        raise _UnclearError("its multiplexer is missing")
    if len(others) > 1 or (doubt and any(each == can_id for each, _ in draft.switches)):
        raise _UnclearError("no SG_MUL_VAL_ says which multiplexer selects it")
    return others[0], (int(marker["value"]),)


def _reachable(signals: dict[str, Signal]) -> set[str]:
    """Those whose multiplexers lead up to a signal that is always present."""
    selected: dict[str | None, list[Signal]] = {}
    for signal in signals.values():
        selected.setdefault(signal.multiplexer, []).append(signal)
    found = list(selected.get(None, ()))
    for signal in found:
        if not signal.floating:
            found += selected.get(signal.name, ())
    return {signal.name for signal in found}
