"""What became of an imported file."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from odolake_collector.reports import frames_read, span, tally_lines
from odolake_dbc.series import Tally
from odolake_wire.batch import LATEST_US


@dataclass(frozen=True)
class Together:
    """What decoding found in small files that it took in one pass."""

    files: int
    tally: Tally
    withheld: set[str]


@dataclass
class Imported:
    format: str = ""
    unchanged: str | None = None  # if the lake had these rows already, in what way
    replaced: bool = False
    samples: int = 0  # read as decoded values; frames are in the tally
    dropped: int = 0  # frames and samples of a period that was erased or is past retention
    copies: int = 0  # values that another file had brought
    values: int = 0
    first_us: int = LATEST_US
    last_us: int = 0
    tally: Tally = field(default_factory=Tally)
    withheld: set[str] = field(default_factory=set)  # as MESSAGE.SIGNAL
    notes: list[str] = field(default_factory=list)
    alone: bool = True  # if not, its tally has only what reading found
    together: Together | None = None  # on the last of those that were not

    def in_words(self) -> str:
        if self.unchanged is not None:
            return f"imported before{self.unchanged}; nothing to add"
        read = frames_read(self.tally) if self.alone else f"{self.tally.frames:,} frames read"
        read = f"{self.samples:,} values read" if self.samples else read
        stored = f"{self.values:,} values stored{' in place of its old ones' * self.replaced}"
        lines = [f"{self.format}, {read}, {stored}{span(self.first_us, self.last_us)}"]
        lines += [f"  {note}" for note in self.notes]
        if self.copies:
            lines.append(f"  {self.copies:,} values not stored again: another file brought them")
        if self.dropped:
            lines.append(f"  {self.dropped:,} dropped: their time was erased or is past retention")
        lines += _findings(self.tally, self.withheld)
        if small := self.together:
            lines.append(f"{small.files:,} small logs above, in all: {frames_read(small.tally)}")
            lines += _findings(small.tally, small.withheld)
        return "\n".join(lines)


def _findings(tally: Tally, withheld: set[str]) -> Iterator[str]:
    if names := ", ".join(sorted(withheld)):
        yield f"  withheld by the privacy policy, unless --role plain=… says so: {names}"
    yield from tally_lines(tally)
