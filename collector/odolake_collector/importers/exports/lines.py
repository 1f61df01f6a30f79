"""A text file as blocks of whole lines, each an Arrow array."""

import re
from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from odolake_collector.importers.exports import export
from odolake_wire.errors import OdolakeError

MAX_LINE_CHARACTERS = 1 << 20


def line_blocks(stream: IO[str], quoted: bool = False) -> Iterator[tuple[Any, bool]]:
    """Yields lines without their ends, and whether the last one lacked its end in the file.

    With `quoted`, a block goes on for a few lines rather than end inside quotation marks.
    """
    while text := stream.read(export.BLOCK_BYTES):
        text += _line(stream)
        if quoted and text.count('"') % 2:
            for _ in range(20):
                text += (line := _line(stream))
                if line.count('"') % 2:
                    break
        if "\0" in text:
            # A power cut leaves a run of NULs after a line that may be incomplete. The
            # replacement character keeps that line's last value from being read.
            text = re.sub(r"(?<=[^\n\0])\0{16,}", "\ufffd\n", text).replace("\0", "")
        yield pc.split_pattern(pa.array([text]), "\n").flatten(), not text.endswith("\n")


def joined(lines: Any) -> Any:
    """The lines as a file in memory, for Arrow's readers."""
    text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")
    return pa.BufferReader(pc.binary_join_element_wise(text, "", "\n")[0].as_buffer())


def _line(stream: IO[str]) -> str:
    line = stream.readline(MAX_LINE_CHARACTERS)
    if len(line) == MAX_LINE_CHARACTERS and "\0" not in line:
        raise OdolakeError(f"it has a line of more than {MAX_LINE_CHARACTERS:,} characters")
    return line
