"""Tells a log's format from its first bytes."""

import re
from functools import partial
from pathlib import Path

from odolake_dbc.logs import asc, blf, candump, mf4, savvycan, trc
from odolake_dbc.logs.files import open_bytes
from odolake_dbc.logs.lines import first_lines
from odolake_dbc.logs.reader import Reader
from odolake_wire.errors import OdolakeError

_HEAD_BYTES = 1 << 16
READABLE = "candump, SavvyCAN CSV, MF4, Vector ASC and BLF, and PEAK TRC"

_SAVVYCAN = "Open it in SavvyCAN and save it as GVRET CSV"
_EXPORT = "Export it as ASC, BLF or MF4"
_UNPACK = "Unpack it first"
_CANEDGE = "Turn it into MF4 with CSS Electronics' converter, mdf2finalized"
# A pattern for the start of the file, what that shows it to be, and the way out.
_OTHERS = (
    (rb"(?s)PK\x03\x04.*(xl/|spreadsheet)", "a spreadsheet workbook", "Save the sheet as CSV"),
    (rb"\xd0\xcf\x11\xe0", "an Office document", "Save the sheet as CSV"),
    (rb"PK\x03\x04", "a zip archive", _UNPACK),
    (rb"7z\xbc\xaf", "a 7z archive", _UNPACK),
    (rb"Rar!\x1a", "a RAR archive", _UNPACK),
    (rb"(?s).{257}ustar", "a tar archive", _UNPACK),
    (rb"BZh\d1AY", "a bzip2 file", _UNPACK),
    (rb"\xfd7zXZ", "an xz file", _UNPACK),
    (rb"\x28\xb5\x2f\xfd", "a zstd file", _UNPACK),
    (rb"\x1f\x8b\x08", "a gzip file inside a gzip file", _UNPACK),
    (rb"\xd4\xc3\xb2\xa1|\x4d\x3c\xb2\xa1|\x0a\x0d\x0d\x0a", "a pcap capture", _EXPORT),
    (rb"SQLite format 3", "an SQLite database", "Convert a python-can log with can_logconvert"),
    (rb"MDF {5}[23]\.", "an MDF 2 or 3 file", "Convert it to MF4 with asammdf"),
    (rb"(?s).{0,200}\*\*\*BUSMASTER", "a BusMaster log", _SAVVYCAN),
    (rb"(.*\n){0,20}\d+\.\d+ \d?(CXX|[RT](11|29)) ", "a CRTD log", _SAVVYCAN),
    (rb".{0,3}@ TEXT @", "a CarBus Analyzer trace, not PEAK's .trc", _SAVVYCAN),
    (rb".{0,3}Time +ID +DLC +Data", "a CANHacker trace, not PEAK's .trc", _SAVVYCAN),
    (rb".{0,3}# Logger type: ?C", "a CLX000 log", _SAVVYCAN),
    (rb"(?s).{0,200}Kvaser Memorator Log", "a Kvaser text log", _EXPORT),
    (rb".{0,3}ASCII Trace IXXAT", "an IXXAT trace", _SAVVYCAN),
    (rb".{0,80}Vehicle Spy", "a Vehicle Spy export", _SAVVYCAN),
    (
        rb".{0,3}timestamp,arbitration_id,extended,",
        "a python-can CSV log",
        "Convert it to .log with can_logconvert",
    ),
    (
        rb".{0,3}TimestampEpoch;BusChannel;ID;",
        "a CSV export of a CANedge log",
        "Use the MF4 file that it was made from",
    ),
)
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
    for pattern, name, remedy in _OTHERS:
        if re.match(pattern, head[:4096]):
            raise OdolakeError(f"{path} is {name}, which odolake does not read. {remedy}.")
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
        f"{path} is not a CAN log that odolake reads: those are {READABLE}, with text in UTF-8."
    )
