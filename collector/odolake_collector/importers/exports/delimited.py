"""A CSV file as tables of text, whatever a logger, a spreadsheet or a power cut did to it."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from odolake_collector.importers.exports import columns
from odolake_collector.importers.exports.export import CUT_LINE
from odolake_collector.importers.exports.header import Header, cells_of, is_header, with_units
from odolake_collector.importers.exports.lines import joined, line_blocks
from odolake_collector.importers.exports.numbers import BLANKS, count_in, flags, parts_of

Skip = Callable[[str, int], None]
WRONG_WIDTH = "rows with more or fewer cells than the header"
_ROWS_COMPARED = 50
_MAX_CELL_LINES = 20


def read_csv(stream: IO[str], header: Header, skip: Skip) -> Iterator[Any]:
    """A header that comes again may bring other columns, as Torque's does after a restart."""
    separator, names, under_header = header.separator, header.cells, True
    for _ in range(header.line + 1):
        stream.readline()
    for lines, unended in line_blocks(stream, quoted=True):
        lines = _pair_quotes(lines, separator, skip)
        unused = _unused(lines, separator, len(names))
        repeats = _repeats(lines, header, skip)
        for start, end in pairwise([-1, *repeats, len(lines)]):
            if start >= 0:
                names, under_header = repeats[start], True
            rows = lines[start + 1 : end].filter(~unused[start + 1 : end])
            if under_header and len(rows):
                under_header = False
                if named := with_units(names, cells_of(rows[0].as_py(), separator)):
                    names, rows = named, rows[1:]
            if (
                unended
                and end == len(lines)
                and not unused[-1]
                and _ends_cut(rows, names, separator)
            ):
                skip(CUT_LINE, 1)
                rows = rows[:-1]
            if len(rows):
                yield _parse(rows, names, separator, skip)


def _unused(lines: Any, separator: str, width: int) -> NDArray[np.bool_]:
    """Blank lines and comments. A row may well start with `#N/A`."""
    blank = pc.match_substring_regex(lines, rf'^[\s"{re.escape(separator)}\x1a]*$|^```|^sep=.$')
    comment = flags(pc.starts_with(lines, "#")).copy()
    comment[comment] = count_in(lines.filter(comment), separator) < width - 1
    return flags(blank) | comment


def _repeats(lines: Any, header: Header, skip: Skip) -> dict[int, list[str]]:
    """The headers among the lines. One that follows a power cut is on the cut row's line."""
    mark = re.escape(header.separator)
    landmark = (columns.time_columns(header.cells) or [max(header.cells, key=len)])[0]
    if landmark.encode().lower() not in parts_of(lines)[1].to_pybytes().lower():
        return {}
    pattern = rf'(?i)(^|[{mark}\d.-])[\s"#\x{{feff}}]*\Q{landmark}\E[\s"]*({mark}|$)'
    found = {}
    for row in np.flatnonzero(flags(pc.match_substring_regex(lines, pattern))).tolist():
        line = lines[row].as_py().lstrip("#")
        start = max(line.find(header.cells[0]), 0)
        cut = bool(re.search(r"\d", line[:start]))
        cells = cells_of(
            line[start - (line[start - 1] == '"') :] if cut else line, header.separator
        )
        if is_header(cells) and columns.find(cells, landmark):
            found[row] = cells
            skip(CUT_LINE, cut)
    return found


def _pair_quotes(lines: Any, separator: str, skip: Skip) -> Any:
    """Joins the lines of a quoted cell, and drops a line whose quotation mark never closes.

    Left to the parser, such a mark would swallow the good rows after it.
    """
    odd = np.flatnonzero(count_in(lines, '"') & 1).tolist()
    if not odd:
        return lines
    mark = re.escape(separator)
    cell = rf'(?:"(?:[^"]|"")*" *|[^"{mark}][^{mark}]*|)'
    whole = re.compile(rf"{cell}(?:{mark}{cell})*")
    mended, done = lines.to_pylist(), -1
    for row, following in pairwise([*odd, len(lines) + _MAX_CELL_LINES]):
        if row <= done or whole.fullmatch(mended[row]):
            continue
        if following - row < _MAX_CELL_LINES and whole.fullmatch(
            text := " ".join(mended[row : following + 1])
        ):
            mended[row : following + 1], done = [text] + [""] * (following - row), following
        else:
            mended[row] = ""
            skip(CUT_LINE, 1)
    return pa.array(mended, pa.string())


def _ends_cut(rows: Any, names: list[str], separator: str) -> bool:
    """Whether a last line without its end stops inside a number, judged by the rows above it."""
    cells = [cells_of(line, separator) for line in rows[-_ROWS_COMPARED:].to_pylist()]
    if cells and len(cells[-1]) < _named_width(names):
        return True
    above = [row[-1] for row in cells[:-1] if len(row) == len(cells[-1]) > 0]
    if len(above) < 2 or not all(re.fullmatch(r"[-+\d][-+\d.,:TZ ]*", cell) for cell in above):
        return False
    last = cells[-1][-1]
    *decimals, own = (len(re.sub(r"^[^.,]*[.,]?", "", cell)) for cell in [*above, last])
    if own < min(decimals) and (own == 0 or len(set(decimals)) == 1):
        return True
    missing = min(map(len, above)) - len(last)
    return (missing > 0 and above[-1].startswith(last)) or (missing > 1 and not own and last != "0")


def _named_width(names: list[str]) -> int:
    return max(index + 1 for index, name in enumerate(names) if name)


def _parse(rows: Any, names: list[str], separator: str, skip: Skip) -> Any:
    # Some programs end each row with a separator, some only the header, some neither.
    widths = Counter(len(cells_of(row, separator)) for row in rows[:_ROWS_COMPARED].to_pylist())
    width = max(widths.most_common(1)[0][0], _named_width(names))
    places = [str(index) for index in range(width)]
    # Spreadsheets leave out empty cells at the end of many rows. A rare short row was cut.
    lacking = np.maximum(width - 1 - count_in(rows, separator), 0)
    if np.count_nonzero(lacking) > 2 + len(rows) // 100 or lacking.all():
        rows = pc.binary_join_element_wise(rows, pc.binary_repeat(separator, pa.array(lacking)), "")
    if any(f'{separator} "' in row for row in rows[:_ROWS_COMPARED].to_pylist()):
        rows = pc.replace_substring(rows, f'{separator} "', f'{separator}"')
    table = pyarrow.csv.read_csv(
        joined(rows),
        pyarrow.csv.ReadOptions(column_names=places, use_threads=False, block_size=1 << 26),
        pyarrow.csv.ParseOptions(delimiter=separator, invalid_row_handler=lambda _: "skip"),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(places, pa.string()),
            null_values=BLANKS,
            strings_can_be_null=True,
        ),
    )
    for extra in places[len(names) :]:
        table = table.filter(pc.fill_null(pc.equal(pc.utf8_trim(table[extra], " "), ""), True))
    skip(WRONG_WIDTH, len(rows) - len(table))
    kept = [index for index, name in enumerate(names) if name]
    return table.select(kept).rename_columns([names[index] for index in kept])
