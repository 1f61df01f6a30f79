"""Formats that are not read, told by their first bytes so that a refusal can name the way out."""

import re
from pathlib import Path

from odolake_wire.errors import OdolakeError

_SAVVYCAN = "Open it in SavvyCAN and save it as GVRET CSV"
_EXPORT = "Export it as ASC, BLF or MF4"
_ORIGINAL = "Give the log itself"
_UNPACK = "Unpack it first"
# A pattern for the start of the file, what that shows it to be, and the way out.
_FOREIGN = (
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
    (rb"SQLite format 3", "an SQLite database", "Use can_logconvert, or export a table as CSV"),
    (rb"(?s).{8}\.FIT", "a Garmin FIT file", "Convert it to GPX"),
    (rb"%PDF", "a PDF document", _ORIGINAL),
    (rb"\x89PNG|\xff\xd8\xff|GIF8", "an image", _ORIGINAL),
    (rb"version https://git-lfs", "a Git LFS pointer", "Fetch the file with `git lfs pull`"),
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


def refuse_foreign(path: Path, head: bytes) -> None:
    for pattern, name, remedy in _FOREIGN:
        if re.match(pattern, head[:4096]):
            raise OdolakeError(f"{path} is {name}, which odolake does not read. {remedy}.")
