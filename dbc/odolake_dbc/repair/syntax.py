"""A DBC's text as statements, whatever slips it has. Nothing here knows what they mean."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

_KEYWORDS = (
    r"VERSION|NS_|BS_|BU_|BO_|SG_|CM_|EV_|FILTER|BO_TX_BU_|ENVVAR_DATA_|EV_DATA_|SG_MUL_VAL_"
    r"|(?:BA|VAL|SIG|SGTYPE|SIGTYPE|CAT|BU|NS)_[A-Z_]*"
)
# Each repeated group is atomic, `(?>…)*+`: before Python 3.11.5, and so on Debian 12 and Raspberry
# Pi OS, a plain `(?:…)*+` keeps what its last, failed round had consumed.
_KEYWORD_LINE = rf"[ \t]*+(?:{_KEYWORDS})\b"
_NEXT_LINE = rf"\n(?!{_KEYWORD_LINE})"
# A string may hold a line that looks like a statement only if it is closed as it should be.
# Otherwise one lost quote would swallow the statements after it.
_STRING = rf'"(?>[^"\\\n]++|\\"?|{_NEXT_LINE})*+"|"(?>[^"\\]++|\\"?)*+"(?=\s*;)'
_AFTER = rf"(?=[ \t;]*+(?:$|//|(?:{_KEYWORDS})\b))"
_TO_SEMICOLON = re.compile(rf'((?>[^";\n]++|{_STRING}|{_NEXT_LINE})*+);{_AFTER}', re.M)
_ON_ONE_LINE = re.compile(r'((?>[^";\n]++|"[^"\n]*+")*+);')  # whatever follows it
_TO_NEXT_STATEMENT = re.compile(rf"(?>[^\n]++|{_NEXT_LINE})*+")
# To the end of the line, or further while a wrapped signal has not reached its unit.
_DEFINITION = re.compile(rf'(?>[^"\n]++|{_NEXT_LINE}(?=[ \t]*[(\["]))*+[^\n]*+')
# Blank space, comments, and the names that `NS_`, `BU_` and a signal's receivers list line by line.
_GAP = (
    r"(?>[\s;\0\ufeff\x1a]++|(?://|\#)(?![ \t/#]*BO_\s)[^\n]*+"
    r"|,?\w++(?>[ \t]*,[ \t]*\w*+)*+[ \t]*$)*+"
)
_START = re.compile(rf"{_GAP}(?:({_KEYWORDS})\b)?", re.M)
_WITHOUT_SEMICOLON = {"VERSION", "NS_", "BS_", "BU_", "BO_", "SG_"}
_LINE = re.compile(r"[^\n]*")
NO_STATEMENT = ""


@dataclass
class Repairs:
    """What was mended or left out, with the names that each kind of fault applies to."""

    _names: dict[str, dict[str, None]] = field(default_factory=dict)

    def note(self, what: str, name: str) -> None:
        self._names.setdefault(what, {})[name] = None

    def leave_out(self, why: str, name: str) -> None:
        self.note(f"Left out, {why}", name)

    def in_words(self) -> tuple[str, ...]:
        return tuple(f"{what}: {', '.join(names)}" for what, names in self._names.items())


def statements(text: str, repairs: Repairs) -> Iterator[tuple[str, str, int]]:
    """Keyword, body and line number. A line that is not DBC comes as NO_STATEMENT."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ").rstrip("\0\x1a")
    position, line, counted = 0, 1, 0
    while (start := _START.match(text, position)) and (start[1] or start.end() < len(text)):
        keyword, position = start[1] or NO_STATEMENT, start.end()
        line, counted = line + text.count("\n", counted, position), position
        if keyword in ("BO_", "SG_"):
            match = _DEFINITION.match(text, position)
        elif keyword in _WITHOUT_SEMICOLON or keyword == NO_STATEMENT:
            match = _LINE.match(text, position)
        elif match := _TO_SEMICOLON.match(text, position) or _ON_ONE_LINE.match(text, position):
            position = match.end()
            yield keyword, match[1].strip(), line
            continue
        else:
            match = _TO_NEXT_STATEMENT.match(text, position)
            repairs.note("Closed a statement that lacks its semicolon or a quote", f"line {line}")
        assert match
        position = match.end()
        yield keyword, match[0].strip().rstrip(";"), line
