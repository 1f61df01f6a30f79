"""Tells a file's format from its content, or says what else it seems to be."""

import re
from pathlib import Path

from odolake_collector.importers.exports import columns
from odolake_collector.importers.exports.canedge import CanedgeParquet
from odolake_collector.importers.exports.export import Export, ReadOptions, open_text
from odolake_collector.importers.exports.formats import JsonLines, open_csv
from odolake_collector.importers.exports.gpx import Gpx
from odolake_collector.importers.exports.header import find_header
from odolake_collector.importers.exports.table import TableExport
from odolake_collector.importers.exports.tracks import Nmea
from odolake_dbc.logs.files import open_bytes
from odolake_dbc.logs.foreign import refuse_foreign
from odolake_wire.errors import OdolakeError

_HEAD_BYTES = 1 << 18
_SENTENCE = rb"\$(G[A-Z]|BD|QZ|I[IN])(RMC|GGA|GLL|GNS|GSV|GSA|VTG|ZDA),"
_TEXT_FORMATS = {
    r"(?i)<kml\b": "KML; convert it to GPX",
    r"<TrainingCenterDatabase\b": "Garmin TCX; convert it to GPX",
    r"(?i)\A\s*<(!doctype html|html)": "a web page",
    r"\A\s*<[?!\w]": "XML, but not GPX",
    r'\A\s*(\[\s*[\[{"]|\{\s*")': (
        "one JSON document, not JSON Lines; write an object a line, as `jq -c '.[]'` does"
    ),
    r"(?m)^\s*BO_ \d+ ": "a DBC file; give it to the device with --dbc",
    r"\A[\s\0]*\Z": "empty",
}


def open_export(path: Path, options: ReadOptions | None = None) -> Export:
    """Raises OdolakeError for another format. `chunks` does for no times or ambiguous ones."""
    options = options or ReadOptions()
    export = _recognise(path, options)
    if options.where and not isinstance(export, TableExport):
        raise OdolakeError(f"it is {export.format}, and --where is for CSV and JSON Lines only")
    return export


def _recognise(path: Path, options: ReadOptions) -> Export:
    with open_bytes(path) as stream:
        head = stream.read(_HEAD_BYTES)
    if head.startswith(b"PAR1"):
        return CanedgeParquet(path, options)
    refuse_foreign(path, head)
    with open_text(path) as stream:
        text = stream.read(_HEAD_BYTES)
    if re.match(r"\s*<", text) and re.search(r"(?i)<(\w+:)?gpx[\s>]", text):
        return Gpx(path, options)
    lines = text.replace("\0", "").split("\n")
    # A line that is indented is part of a larger document, unless that is a plain array.
    objects = [line for line in lines[:20] if re.fullmatch(r'\s*\{\s*".*\}[\s,]*', line)]
    if objects and not re.match(r"\s*\{\s*\n", text):
        return JsonLines(path, options)
    header = find_header(lines, options.time_column)
    # Sentences may also be the text of a table's cells, and then none starts a line.
    timed_table = header and columns.time_columns(header.cells)
    if re.search(rb"[\r\n]" * bool(timed_table) + _SENTENCE, head):
        return Nmea(path, options)
    for pattern, kind in _TEXT_FORMATS.items():
        if re.search(pattern, text):
            raise OdolakeError(f"it is {kind}")
    if header is None or text.count("\ufffd") > len(text) // 10:
        binary = text.count("\ufffd") + text.count("\0") > len(text) // 10
        kind = "binary data" if binary else "text with no header row above columns of values"
        raise OdolakeError(
            f"it is {kind}, and not a Torque, Car Scanner, NMEA, GPX, CSV or JSON Lines log"
        )
    if columns.find(header.cells, "id", "can id", "arbitration id") and columns.find(
        header.cells, "d1", "d2", "data", "data bytes", "dlc", "len"
    ):
        raise OdolakeError(
            "it is a table of raw CAN frames in a layout that is not read; "
            "save it as candump, ASC or SavvyCAN CSV"
        )
    return open_csv(path, options, header)
