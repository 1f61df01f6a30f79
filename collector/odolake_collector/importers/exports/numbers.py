"""Columns of text as numbers, whichever way a locale or a spreadsheet wrote them."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from odolake_wire.errors import OdolakeError

# What files write for "no value".
BLANKS = ["", "-", "--", "∞", "-∞", "NaN", "nan", "null", "NULL", "None", "n/a", "N/A", "NA"]

_GLANCE = 100  # cells, which mostly tell what a whole column would
_SURELY = r"^-?(0?{0}\d+|\d{{4,}}{0}\d+|\d+{0}(\d\d?|\d{{4,}})|\d+({1}\d{{3}})+{0}\d+)(e[+-]?\d+)?$"
_DECIMAL = {",": _SURELY.format(",", r"\."), ".": _SURELY.format(r"\.", ",")}
_EITHER = r"^-?[1-9]\d{{0,2}}[{0}]\d{{3}}$"
_GROUPED = r"^-?\d{{1,3}}(([{0}]\d{{3}}){{2,}}|([{0}]\d{{3}})+[{1}]\d+)$"
_NUMBER = r"^-?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$"
_RESPELLINGS = [
    (r"^(true|on|yes)$", "1"),
    (r"^(false|off|no)$", "0"),
    (r"^\+", ""),
    ("\u2212", "-"),
    (r"^\((.*)\)$", r"-\1"),
    (r"^(.*\d)-$", r"-\1"),
]
_HEMISPHERES = [
    (r"^[ne] ?([\d.,]+)°?$|^([\d.,]+)°? ?[ne]$", r"\1\2"),
    (r"^[sw] ?([\d.,]+)°?$|^([\d.,]+)°? ?[sw]$", r"-\1\2"),
]


def flags(column: Any) -> NDArray[np.bool_]:
    """An Arrow column of booleans for numpy, with null as false."""
    return np.asarray(pc.fill_null(column, False), np.bool_)


def floats(column: Any) -> NDArray[np.float64]:
    """Null becomes NaN. Raises ArrowInvalid for text that is not plain numbers."""
    return np.asarray(pc.cast(column, pa.float64(), safe=False), np.float64)


def texts(column: Any) -> Any:
    """Any column as one array of trimmed text, with null as the empty string."""
    text = pc.utf8_trim_whitespace(pc.fill_null(pc.cast(column, pa.string()), ""))
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def parts_of(text: Any) -> tuple[NDArray[np.int32], Any]:
    """Of an array of strings: where each starts and the last ends, and the buffer of them all."""
    _, offsets, content = text.buffers()
    return np.frombuffer(offsets, np.int32)[text.offset :][: len(text) + 1], content


def count_in(text: Any, character: str) -> NDArray[np.intp]:
    """As Arrow's `count_substring` of an ASCII character, which is several times slower."""
    edges, content = parts_of(text)
    found = np.flatnonzero(np.frombuffer(content, np.uint8)[edges[0] : edges[-1]] == ord(character))
    return np.asarray(np.diff(found.searchsorted(edges - edges[0])))


def labels(text: Any) -> Any:
    """Ids in one spelling, after a spreadsheet or a web page has been at some of them."""
    encoded = pc.dictionary_encode(text)
    spaced = _replace(pc.utf8_normalize(encoded.dictionary, "NFKC"), r"[\s\x00]+", " ")
    return _replace(pc.utf8_trim_whitespace(spaced), r"^(\d+)[.,]0$", r"\1").take(encoded.indices)


def _matches(text: Any, pattern: str) -> NDArray[np.bool_]:
    return flags(pc.match_substring_regex(text, pattern))


def _replace(text: Any, pattern: str, replacement: str) -> Any:
    return pc.replace_substring_regex(text, pattern, replacement)


def _marks(column: Any) -> set[str]:
    """The decimal marks that some cell shows beyond doubt, as `12,5` does and `1,250` does not."""
    if not pa.types.is_string(column.type):
        return set()
    text = texts(column)

    def shown(mark: str) -> bool:
        cells = text.filter(count_in(text, mark) > 0)
        return any(_matches(pc.unique(c), _DECIMAL[mark]).any() for c in (cells[:_GLANCE], cells))

    return set(filter(shown, _DECIMAL))


class NumberReader:
    """Reads the cells of one file. `1,234` and `1.234` mean what the file's other cells show."""

    def __init__(self, tables: Callable[[], Iterable[Any]], semicolons: bool) -> None:
        self._tables, self._semicolons = tables, semicolons
        self._shown: dict[str, set[str]] = {}
        self._survey(whole=False)

    def read(
        self, column: Any, header: str, suffix: str = "", compass: bool = False
    ) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Returns the values, NaN where there is none, and which cells hold something else.

        `suffix` is a unit that the cells may repeat; `compass` allows `122.4 W`.
        """
        with suppress(pa.ArrowInvalid):
            return floats(self._plain(column, header)), np.zeros(len(column), np.bool_)
        encoded = pc.dictionary_encode(texts(column))
        blank = flags(pc.is_in(encoded.dictionary, pa.array(BLANKS)))
        text = pc.utf8_lower(pc.utf8_normalize(encoded.dictionary, "NFKC"))
        if suffix:
            text = _replace(text, rf"\s*\Q{suffix.lower()}\E$", "")
        for pattern, replacement in _RESPELLINGS + (_HEMISPHERES if compass else []):
            text = _replace(text, pattern, replacement)
        text = self._with_points(_replace(text, "[ '\u2019](\\d{3})", r"\1"), header)
        numeric = _matches(text, _NUMBER)
        values = floats(pc.if_else(numeric, text, None))
        rows = np.asarray(encoded.indices)
        return values[rows], (~numeric & ~blank)[rows]

    def _plain(self, column: Any, header: str) -> Any:
        """The column as Arrow can cast it, if spaces and decimal commas are all that is odd."""
        if not pa.types.is_string(column.type):
            return column
        if self._mark(header) != ",":
            with suppress(pa.ArrowInvalid):
                floats(column[:_GLANCE])  # since Arrow takes long to refuse many cells
                return pc.cast(column, pa.float64())
        column = pc.ascii_trim_whitespace(column)
        column = pc.if_else(pc.is_in(column, pa.array(BLANKS)), None, column)
        if self._mark(header) != ",":
            return column
        return pc.replace_substring(pc.replace_substring(column, ".", "?"), ",", ".")

    def _with_points(self, text: Any, header: str) -> Any:
        for group, decimal in (",.", ".,"):
            grouped = _matches(text, _GROUPED.format(group, decimal))
            either = _matches(text, _EITHER.format(group))
            if either.any() and self._groups_thousands(group, header, text.filter(either)[0]):
                grouped = grouped | either
            text = pc.if_else(grouped, pc.replace_substring(text, group, ""), text)
        return pc.replace_substring(text, ",", ".")

    def _groups_thousands(self, mark: str, header: str, example: Any) -> bool:
        if mark == "." or self._mark(header):
            return self._mark(header) not in (mark, None)
        self._survey(whole=True)
        if self._mark(header) is None and not self._semicolons:
            raise OdolakeError(
                f"{example.as_py()!r} in column {header!r} may have a decimal comma or a "
                "thousands separator; save the file with decimal points and no separators"
            )
        return self._mark(header) == "."

    def _mark(self, header: str) -> str | None:
        """The decimal mark that this column shows or, failing that, the whole file."""
        marks = self._shown.get(header) or set().union(*self._shown.values())
        return next(iter(marks)) if len(marks) == 1 else None

    def _survey(self, whole: bool) -> None:
        for table in self._tables():
            for header, column in zip(table.column_names, table.columns, strict=True):
                self._shown.setdefault(header, set()).update(_marks(column))
            if not whole:
                return
        self._tables = list  # the whole file has been seen, and need not be read again
