"""A DBC file to a Database."""

import math
import re
from pathlib import Path

from odolake_dbc.layout import Database
from odolake_dbc.logs.files import open_bytes
from odolake_dbc.repair import understand
from odolake_wire.errors import OdolakeError

MAX_DBC_BYTES = 64 << 20
_DBC_LINE = re.compile(r'(?:^|[\r\n])[ \t]*+(?:BO_\s+\d|VERSION\s*"|(?:NS|BS|BU)_\s*:)')
_CONVERT = "Convert it to DBC, with `cantools convert` for one"
_OTHERS = {
    "<AUTOSAR": "an ARXML file",
    "<NetworkDefinition": "a KCD file",
    "FormatVersion=": "a SYM file",
}


def load_dbc(path: Path, allow_empty: bool = False) -> Database:
    return parse_dbc(read_dbc(path), str(path), allow_empty)


def read_dbc(path: Path) -> bytes:
    """No more of it than shows that it is too large, for a log may be given by mistake."""
    if path.is_dir():
        raise OdolakeError(f"{path} is a folder; give each DBC in it with a --dbc of its own")
    with open_bytes(path) as file:
        return file.read(MAX_DBC_BYTES + 1)


def parse_dbc(content: bytes, origin: str = "the DBC", allow_empty: bool = False) -> Database:
    """`origin` names the content in errors. A DBC with no messages decodes nothing, so it is
    refused unless `allow_empty`."""
    if len(content) > MAX_DBC_BYTES:
        raise OdolakeError(f"{origin} is larger than {MAX_DBC_BYTES >> 20} MiB, which no DBC is.")
    text = dbc_text(content)
    if not _DBC_LINE.search(text):
        for mark, name in _OTHERS.items():
            if mark in text[:4096]:
                raise OdolakeError(f"{origin} is {name}, not a DBC. {_CONVERT}.")
        raise OdolakeError(
            f"{origin} is not a DBC: that is text with lines such as `BO_ 256 Engine: 8 ECU`."
        )
    database = understand(text)
    if not database.messages and not allow_empty:
        found = "".join(f" {repair[:200]}." for repair in database.repairs[:3])
        raise OdolakeError(f"{origin} defines no messages, so it can decode nothing.{found}")
    return database


def dbc_text(content: bytes) -> str:
    """Vector's tools write Windows-1252, and most others UTF-8. Latin-1 takes any other bytes."""
    from charset_normalizer import from_bytes

    found = from_bytes(
        content,
        cp_isolation=["ascii", "utf_8", "utf_16", "cp1252", "latin_1"],
        threshold=math.inf,
        language_threshold=math.inf,  # a DBC is no prose, and judged as such it is misread
        preemptive_behaviour=False,
    )
    return str(found.best())
