"""Tells a log's format from its first bytes."""

from functools import partial
from pathlib import Path

from odolake_dbc.logs import asc, blf, candump, mf4, savvycan, trc
from odolake_dbc.logs.files import open_bytes
from odolake_dbc.logs.foreign import refuse_foreign
from odolake_dbc.logs.lines import first_lines
from odolake_dbc.logs.reader import Reader
from odolake_wire.errors import OdolakeError

_HEAD_BYTES = 1 << 16
_READABLE = "candump, SavvyCAN CSV, MF4, Vector ASC and BLF, and PEAK TRC"

_CANEDGE = "Turn it into MF4 with CSS Electronics' converter, mdf2finalized"
# Encrypted content shows nothing, so these go by name once nothing else has matched.
_CANEDGE_SUFFIXES = {".MFC": "compressed", ".MFE": "encrypted", ".MFM": "compressed and encrypted"}


class NotCanLogError(OdolakeError):
    """The file is no CAN log, though it may be a log of decoded values."""


def reader_of(path: Path) -> Reader:
    with open_bytes(path) as file:
        head = file.read(_HEAD_BYTES)
    if reader := mf4.probe(path, head) or blf.probe(head):
        return reader
    # Before the text formats, whose lines show inside an archive that is not compressed.
    refuse_foreign(path, head)
    lines = first_lines(head)
    for probe in (savvycan.probe, candump.probe, asc.probe, partial(trc.probe, path)):
        if reader := probe(lines):
            return reader
    if kind := _CANEDGE_SUFFIXES.get(path.suffix.upper()):
        raise OdolakeError(
            f"{path} is a CANedge log that is {kind}, which odolake does not read. {_CANEDGE}."
        )
    if not head.strip():
        raise NotCanLogError(f"{path} is empty.")
    raise NotCanLogError(
        f"{path} is not a CAN log that odolake reads: those are {_READABLE}, with text in UTF-8."
    )
