"""Matching patterns against a column of text once for each shape, not once for each row.

Rows that differ only in their digits match alike, and a column of times has few such shapes.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from odolake_collector.importers.exports.numbers import flags

_ZEROED = bytes.maketrans(b"123456789", b"0" * 9)


class Shapes:
    """A pattern may tell one digit from another only in a row's first two bytes."""

    def __init__(self, text: Any) -> None:
        """`text` is an array of strings with no nulls."""
        _, offsets, self._content = text.buffers()
        edges = np.frombuffer(offsets, np.int32)[text.offset :][: len(text) + 1]
        self._starts = edges[:-1]
        zeroed = bytearray(self._content).translate(_ZEROED)
        kept = (self._starts[np.diff(edges) > 1] + np.array([[0], [1]])).ravel()
        np.frombuffer(zeroed, np.uint8)[kept] = np.frombuffer(self._content, np.uint8)[kept]
        encoded = _strings(edges, pa.py_buffer(zeroed)).dictionary_encode()
        self._shapes, self._shape_of = encoded.dictionary, np.asarray(encoded.indices)

    def match(self, pattern: str) -> NDArray[np.bool_]:
        return flags(pc.match_substring_regex(self._shapes, pattern)).take(self._shape_of)

    def groups(self, pattern: str, rows: NDArray[np.bool_]) -> dict[str, Any]:
        """The text of each named group, in rows that match."""
        spans = pc.extract_regex_span(self._shapes, pattern)
        starts, shape_of = self._starts[rows], self._shape_of[rows]
        every_other, found = pa.array(np.arange(0, 2 * len(starts), 2)), {}
        for group, span in zip(spans.type, spans.flatten(), strict=True):
            # A group that took no part in the match has no span, and is empty.
            start, length = np.array([each or (0, 0) for each in span.to_pylist()], np.int32).T
            edges = np.empty(2 * len(starts), np.int32)
            edges[::2] = starts + start.take(shape_of)
            edges[1::2] = edges[::2] + length.take(shape_of)
            found[group.name] = _strings(edges, self._content).take(every_other)
        return found


def _strings(edges: NDArray[np.int32], content: Any) -> Any:
    return pa.StringArray.from_buffers(len(edges) - 1, pa.py_buffer(edges), content)
