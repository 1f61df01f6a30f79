"""What was counted, and how much of it is safe, kept so that it outlives a kill.

Rows and counts are safe once their batch is on the card or acknowledged. At a start, rows that
were seen and are neither safe nor counted otherwise were only in memory, and are counted as lost.
Counts that are not safe are reported again. Both follow by subtraction from figures that only
accumulate, so it does not matter at which instant the agent ended.
"""

import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from odolake_agent.counters import Counters
from odolake_agent.spool.page import Page

NOTE = "tally"
_KINDS = ("frames", "samples")


class Figures(msgspec.Struct, frozen=True):
    """Each half has a serial number, since the newest of each may lie in a different copy."""

    totals: dict[str, int] = {}
    totals_serial: int = 0
    safe: dict[str, int] = {}  # the counts in safe batches, and their rows as KIND_stored
    safe_serial: int = 0
    running: bool = False


def noted(note: Any) -> Figures:
    try:
        return msgspec.convert(note, Figures)
    except msgspec.ValidationError:
        return Figures()


class Tally:
    """One copy is a note that the spool writes with its batches; a page has what came since.

    The page is written whenever a source hands over rows. With a `runtime_folder` it lies there,
    in memory, so that no source waits for the card and the card is not worn.
    `save` is safe from any thread; all else is called under the spool's lock.
    """

    def __init__(self, spool_path: Path, runtime_folder: Path | None, counters: Counters) -> None:
        path = spool_path.with_suffix(".tally")
        self._on_card = Page(path)
        self._page = Page(runtime_folder / path.name) if runtime_folder else self._on_card
        self._counters = counters
        self._lock = threading.RLock()
        self._earlier: Mapping[str, int] = {}
        self._safe: dict[str, int] = {}
        self._totals_serial = self._safe_serial = 0
        self._running = True

    def open(self, note: Any) -> None:
        """Takes up the figures of earlier runs, and counts what the last one left in memory."""
        copies = [noted(note), *self._paged()]
        last = max(copies, key=lambda each: each.totals_serial)
        safest = max(copies, key=lambda each: each.safe_serial)
        self._earlier, self._totals_serial = last.totals, last.totals_serial
        self._safe_serial = safest.safe_serial
        self.move([safest.safe], 1)
        self._counters.report_again(
            {name: total - safest.safe.get(name, 0) for name, total in last.totals.items()}
        )
        for kind in _KINDS:
            fates = {name: n for name, n in last.totals.items() if name.startswith(f"{kind}_")}
            seen = fates.pop(f"{kind}_seen", 0)
            unsaved = seen - sum(fates.values()) - safest.safe.get(f"{kind}_stored", 0)
            self._counters.add(f"{kind}_unsaved", max(unsaved, 0))
        self._counters.add("unclean_stops", int(last.running))
        self.save(to_card=True)

    def close(self) -> None:
        self._running = False

    def save(self, to_card: bool = False) -> None:
        """`to_card` is for when the spool cannot write its note, and a reboot would forget."""
        with self._lock:
            text = msgspec.json.encode(self._figures(self._safe, self._safe_serial))
            self._page.write(text)
        if to_card and self._on_card is not self._page:
            self._on_card.write(text)

    def note_after(self, cargoes: Iterable[Mapping[str, int]], sign: int) -> dict[str, Any]:
        """For the transaction that brings these onto the card (1), or evicts them (-1)."""
        figures = self._figures(_sum(self._safe, cargoes, sign), self._safe_serial + 1)
        return {NOTE: msgspec.to_builtins(figures)}

    def move(self, cargoes: Iterable[Mapping[str, int]], sign: int) -> None:
        """These have become safe (1), or are so no longer (-1)."""
        with self._lock:
            self._safe = _sum(self._safe, cargoes, sign)
            self._safe_serial += 1

    def count_lost(self, lost: Mapping[str, int], how: str) -> None:
        """The counts that a lost batch held are reported anew, so that no loss hides another."""
        counts = dict(lost)
        for kind in _KINDS:
            self._counters.add(f"{kind}_{how}", counts.pop(f"{kind}_stored", 0))
        self._counters.report_again(counts)

    def _figures(self, safe: dict[str, int], safe_serial: int) -> Figures:
        with self._lock:
            self._totals_serial += 1
            totals = _sum(self._earlier, [self._counters.totals()], 1)
            return Figures(totals, self._totals_serial, safe, safe_serial, self._running)

    def _paged(self) -> Iterator[Figures]:
        for page in (self._on_card, self._page):
            with suppress(msgspec.DecodeError):
                yield msgspec.json.decode(page.read() or b"", type=Figures)


def _sum(start: Mapping[str, int], parts: Iterable[Mapping[str, int]], sign: int) -> dict[str, int]:
    result = dict(start)
    for part in parts:
        for name, count in part.items():
            result[name] = result.get(name, 0) + sign * count
    return result
