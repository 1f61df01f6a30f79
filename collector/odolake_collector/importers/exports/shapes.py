"""Matching patterns against a column of text once for each shape, not once for each row.

Rows that differ only in their digits match alike, and a column of times has few such shapes.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from odolake_collector.importers.exports.numbers import flags, parts_of

_ZEROED = bytes.maketrans(b"123456789", b"0" * 9)


@dataclass(frozen=True)
class Group:
    """Where one part of a pattern lies in each row."""

    content: Any
    start: NDArray[np.int32]
    length: NDArray[np.int32]

    def text(self) -> Any:
        edges = np.stack([self.start, self.start + self.length], axis=1).ravel()
        return _strings(edges, self.content).take(np.arange(0, len(edges), 2))

    def number(self, most: int) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """What its first digits spell, and how many they are."""
        content, digits = np.frombuffer(self.content, np.uint8), np.minimum(self.length, most)
        number = np.zeros(len(digits), np.int32)
        for place in range(digits.max()):
            longer = number * 10 + (content.take(self.start + place, mode="clip") & 15)
            number = longer if place < digits.min() else np.where(place < digits, longer, number)
        return number, digits


class Shapes:
    """A pattern may tell one digit from another only in a row's first two bytes."""

    def __init__(self, text: Any) -> None:
        """`text` is an array of strings with no nulls."""
        edges, self._content = parts_of(text)
        self._starts = edges[:-1]
        zeroed = bytearray(self._content).translate(_ZEROED)
        kept = (self._starts[np.diff(edges) > 1] + np.array([[0], [1]])).ravel()
        np.frombuffer(zeroed, np.uint8)[kept] = np.frombuffer(self._content, np.uint8)[kept]
        encoded = _strings(edges, pa.py_buffer(zeroed)).dictionary_encode()
        self._shapes, self._shape_of = encoded.dictionary, np.asarray(encoded.indices)

    def match(self, pattern: str) -> NDArray[np.bool_]:
        return flags(pc.match_substring_regex(self._shapes, pattern)).take(self._shape_of)

    def groups(self, pattern: str, rows: NDArray[np.bool_]) -> dict[str, Group]:
        """Each named group, in rows that match."""
        spans = pc.extract_regex_span(self._shapes, pattern)
        starts, shape_of, found = self._starts[rows], self._shape_of[rows], {}
        for group, span in zip(spans.type, spans.flatten(), strict=True):
            # A group that took no part in the match has no span, and is empty.
            start, length = np.array([each or (0, 0) for each in span.to_pylist()], np.int32).T
            found[group.name] = Group(
                self._content, starts + start.take(shape_of), length.take(shape_of)
            )
        return found


def _strings(edges: NDArray[np.int32], content: Any) -> Any:
    return pa.StringArray.from_buffers(len(edges) - 1, pa.py_buffer(edges), content)
