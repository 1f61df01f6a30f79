"""Which raw values of a J1939 parameter are readings (J1939-71), and the faults in a DM1."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from odolake_dbc.layout import Signal
from odolake_dbc.reading import Reading
from odolake_dbc.series import Series
from odolake_dbc.transfers import Transfers
from odolake_wire.names import DTC_J1939

_NO_READING = re.compile(
    r"error|not.?avail|un.?avail|not.?(supported|used)|invalid|reserved|no.?action|n.?t.?care"
    r"|^s?n.?a$",
    re.IGNORECASE,
)
_LAMP_BYTES, _FAULT_BYTES = 2, 4
_NO_SPN = 2**19 - 1


def available(signal: Signal, raw: NDArray[Any]) -> NDArray[np.bool_] | None:
    """In whole bytes, readings end where the top byte passes 0xFA. Otherwise the two highest
    values mean "error" and "not available". A value that the DBC names otherwise stays."""
    if signal.signed or signal.floating or signal.length < 2:
        return None
    in_bytes = signal.length % 8 == 0
    limit = 0xFB << (signal.length - 8) if in_bytes else 2**signal.length - 2
    readings: NDArray[np.bool_] = raw < limit
    for value, name in signal.choices.items():
        if value >= limit and not _NO_READING.search(name):
            readings |= raw == value
    return readings


def active_faults(reading: Reading, dm1: Transfers) -> Iterator[Series]:
    # A message of nothing but ones says "not available", which is not "no faults".
    void = (dm1.matrix(_LAMP_BYTES + _FAULT_BYTES) == 0xFF).all(axis=1)
    short = dm1.length < _LAMP_BYTES + _FAULT_BYTES
    reading.tally.skip("short_frame", short.sum())
    dm1 = dm1.take(~void & ~short)
    read, records = dm1.records(_LAMP_BYTES, _FAULT_BYTES)
    word = records.view("<u4")[:, 0].astype(np.intp)
    spn, fmi = word & 0xFFFF | (word >> 21 & 0x07) << 16, word >> 16 & 0x1F
    real = (spn != 0) & ((spn != _NO_SPN) | (fmi != 0x1F))  # both are ways to write "none"
    return reading.code_reads(DTC_J1939, dm1.row, read[real], (spn << 5 | fmi)[real], _name)


def _name(code: int) -> str:
    return f"SPN{code >> 5}_FMI{code & 0x1F}"
