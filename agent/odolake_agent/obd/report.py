"""A scan as text for a terminal."""

from collections.abc import Iterator, Sequence

from odolake_agent.obd.scan import Scan, Value
from odolake_dbc.obd.table import pids

_READINESS_PIDS = ("01", "41")
_NOT_GIVEN = "not given by the vehicle"


def report(scan: Scan) -> str:
    supply = "" if scan.voltage_v is None else f", {scan.voltage_v} V"
    rate = f"{scan.pids_per_second:g} PIDs a second, up to {scan.pids_per_request} a request"
    summary = [
        ("Adapter", scan.adapter + supply),
        ("Protocol", scan.protocol),
        ("VIN", scan.vin or _NOT_GIVEN),
        ("ECUs", ", ".join(scan.ecus)),
        ("Rate", rate),
    ]
    codes = [(code.code, code.kind, code.ecu, code.description) for code in scan.codes]
    readiness = [
        (test.ecu, test.monitor, "complete" if test.complete else "not complete")
        for test in scan.readiness
    ]
    lines = [*_table(summary, indent=""), "", "Trouble codes", *_table(codes)]
    if scan.codes_unread:
        lines.append(f"  unknown, as no ECU answered: {', '.join(scan.codes_unread)}")
    if not codes and len(scan.codes_unread) < 3:
        lines.append("  none of the other kinds" if scan.codes_unread else "  none")
    for frame in scan.freeze_frames:
        lines += ["", f"Freeze frame of {frame.code}", *_values(frame.values)]
    lines += ["", "Readiness", *_table(readiness or [(_NOT_GIVEN,)])]
    return "\n".join([*lines, "", "Live values", *_values(scan.values)])


def _values(values: list[Value]) -> Iterator[str]:
    shown = [v for v in values if v.pid not in _READINESS_PIDS or "Monitor" not in v.signal]
    return _table([(value.pid, value.ecu, value.signal, _reading(value)) for value in shown])


def _reading(value: Value) -> str:
    signals = pids()[int(value.pid, 16)].message.signals
    choices = next(signal.choices for signal in signals if signal.name == value.signal)
    return choices.get(int(value.value)) or f"{round(value.value, 3):.12g} {value.unit}"


def _table(rows: Sequence[Sequence[str]], indent: str = "  ") -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield (indent + "  ".join(map(str.ljust, row, widths))).rstrip()
