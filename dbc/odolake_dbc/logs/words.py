"""Lines of words, read a column at a time.

ASC and TRC lines have too many shapes for `shapes`: decimal bytes, names and remarks of any width.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from string import ascii_lowercase, ascii_uppercase

import numpy as np
from numpy.typing import NDArray

from odolake_dbc.logs.fields import Fields, Mask, Numbers, data_width
from odolake_dbc.logs.lines import blocks_of
from odolake_dbc.logs.reader import CUT_LINE, UNREADABLE_LINE, Reading
from odolake_wire.frames import Frames

NEVER_NS = 2**62 - 1  # later than any drive, yet two such times can be added
_PLAIN = bytes.maketrans(f"{ascii_lowercase},\r".encode(), f"{ascii_uppercase}.\n".encode())
_DROPPED = bytes([0, *range(128, 256)])
_DIGITS = bytes(b"0123456789ABCDEF".find(byte) % 256 for byte in range(256))
_MOST_DIGITS = 15
_FIRST_BYTES = np.array([256**count - 1 for count in range(9)], np.uint64)


class Lines:
    """The lines of a block that are not blank, in capitals and with decimal points."""

    def __init__(self, block: bytes) -> None:
        self.ended = block.endswith(b"\n")
        # The margins let a word be read as eight bytes, and give every line a line feed before it.
        self._text = text = b"\n" + block.translate(_PLAIN, _DROPPED) + b"\n" * 8
        self.letters = np.frombuffer(text, np.uint8)
        self.digits = np.frombuffer(text.translate(_DIGITS), np.uint8)
        self.eights: Numbers = np.ndarray(len(text) - 7, "<u8", text, strides=(1,))
        blank = self.letters <= ord(" ")
        edges = np.flatnonzero(blank[1:] != blank[:-1]) + 1
        self._starts, self._ends = edges[::2], edges[1::2]
        feeds = np.flatnonzero(self.letters == ord("\n"))
        firsts = edges.searchsorted(feeds, "right") // 2
        counts = np.diff(firsts)
        self._first, self.word_count = firsts[:-1][counts > 0], counts[counts > 0]

    def __len__(self) -> int:
        return len(self._first)

    def text(self, row: int) -> str:
        first = self._first[row]
        last = first + self.word_count[row] - 1
        return self._text[self._starts[first] : self._ends[last]].decode()

    def word(self, column: int | Numbers) -> "Words":
        """One of each line, empty where the line is too short."""
        index = self._first + np.minimum(column, self.word_count - 1)
        ends = self._ends[index]
        return Words(self, np.where(column < self.word_count, self._starts[index], ends), ends)

    def data(
        self, column: int | Numbers, length: Numbers, base: int, digits: int = 1
    ) -> tuple[Numbers, NDArray[np.uint8]]:
        """`length` bytes from `column` on, each of `digits` or more. Else the length becomes -1."""
        there = (length >= 0) & (length <= np.clip(self.word_count - column, 0, 64))
        length = length * there
        index = (self._first + column + length - length.cumsum()).repeat(length)
        index += np.arange(len(index))
        words = Words(self, self._starts[index], self._ends[index])
        values = words.number(base)
        wrong = np.flatnonzero((values < 0) | (values > 255) | (words.size < digits))
        there[length.cumsum().searchsorted(wrong, "right")] = False
        places = np.arange(data_width(length)) < length[:, None]
        data = np.zeros(places.shape, np.uint8)
        data[places] = values
        if not self.ended and length[-1] and index[-1] == len(self._starts) - 1:
            # The file ends in a byte, which could have had another digit.
            there[-1] &= words.size[-1] >= (3 if base == 10 else 2)
        return np.where(there, length, -1), data

    def frames(self, fields: Fields, meant: Mask, reading: Reading) -> Frames:
        """The frames of the lines that are meant as frames. One that gives none is counted."""
        sound = meant & fields.sound()
        if not self.ended:  # one last letter is the beginning of a word
            sound &= (fields.length == 0) | (self.word(self.word_count - 1).size > 1)
        reading.skip(UNREADABLE_LINE if self.ended else CUT_LINE, np.sum(meant & ~sound))
        return fields.frames(sound, reading)


def lines_of(reading: Reading) -> Iterator[Lines]:
    return filter(len, map(Lines, blocks_of(reading)))


@dataclass(frozen=True, eq=False)
class Words:
    lines: Lines
    starts: Numbers
    ends: Numbers

    @property
    def size(self) -> Numbers:
        return self.ends - self.starts

    def among(self, *names: str) -> Mask:
        """Of a long name, only the first eight letters are compared."""
        size, found = self.size, np.zeros(len(self.starts), np.bool_)
        keys = self.lines.eights[self.starts] & _FIRST_BYTES[np.minimum(size, 8)]
        for name in names:
            found |= (keys == int.from_bytes(name[:8].encode(), "little")) & (size >= len(name))
        return found

    def prefixed(self, letter: str) -> tuple[Mask, "Words"]:
        """Which begin with the letter, and the words without it."""
        found = self.lines.letters[self.starts] == ord(letter)
        return found, Words(self.lines, self.starts + found, self.ends)

    def suffixed(self, letter: str) -> tuple[Mask, "Words"]:
        found = (self.lines.letters[self.ends - 1] == ord(letter)) & (self.size > 0)
        return found, Words(self.lines, self.starts, self.ends - found)

    def number(self, base: int = 10) -> Numbers:
        """-1 for a word that is none."""
        size = self.size
        wrong = (size < 1) | (size > _MOST_DIGITS)
        value = np.zeros(len(size), np.int64)
        # A long word that is no number must not cost every line a round for each letter.
        wrong |= self.lines.digits[self.starts] >= base
        for place in range(size.max(where=~wrong, initial=0), 0, -1):
            digit = self.lines.digits.take(self.ends - place, mode="clip") * (size >= place)
            wrong |= digit >= base
            value *= base
            value += digit
        value[wrong] = -1
        return value

    def nanoseconds(self, unit_ns: int, needs_point: bool = False) -> Numbers:
        """Of a decimal fraction. -1 for a word that is none, and at most `NEVER_NS`."""
        points = np.append(np.flatnonzero(self.lines.letters == ord(".")), self.ends.max())
        point = np.minimum(points[points.searchsorted(self.starts)], self.ends)
        whole = Words(self.lines, self.starts, point).number()
        places = np.clip(self.ends - point - 1, 0, _MOST_DIGITS)
        fraction = Words(self.lines, point + 1, point + 1 + places).number()
        fraction[(places == 0) & (not needs_point)] = 0
        time_ns = np.minimum(whole, NEVER_NS // unit_ns) * unit_ns
        time_ns += np.rint(fraction * (unit_ns / 10.0**places)).astype(np.int64)
        return np.where((whole < 0) | (fraction < 0), -1, np.minimum(time_ns, NEVER_NS))
