"""One commit for some files of one device, each in the place of its earlier rows."""

from functools import cached_property
from itertools import starmap

import numpy as np
from msgspec.structs import replace

from odolake_collector.importers.owners import Handover, Marks
from odolake_collector.lake.ledger import Ledger, Stream, StreamKey, Streams
from odolake_collector.lake.retry import retrying
from odolake_collector.lake.rewrite import Staging, StaleError, overlapping
from odolake_collector.lake.table import DataFile, Table


class NextCommitError(Exception):
    """What becomes of this file depends on one that is staged."""


class SharedCommit:
    """Start it before the first upload. `device` is the key of any of that device's streams."""

    def __init__(self, table: Table, device: StreamKey) -> None:
        self.table, self._device = table, device
        self.before = retrying(self._ledger)
        self._staging = Staging(self.before.snapshot)
        self._streams = self.before.streams(device)
        oldest_last = list(reversed(self._streams.items()))
        self._recipes = {each.recipe for each in self._streams.values()}
        self._by_content = {key: name for name, s in oldest_last for key in (name, s.content)}
        self._by_head = {each.head: name for name, each in oldest_last}
        self._imported = [name for name, each in self._streams.items() if each.recipe]
        spans_us = [(each.first_us, each.last_us) for each in self._streams.values() if each.recipe]
        self._spans_us = np.array(spans_us, np.int64).reshape(-1, 2).T
        self._staged: Streams = {}
        self._shared: dict[str, dict[DataFile, Marks]] = {}
        self._touched: set[str] = set()

    def holds(self, recipe: str) -> bool:
        """Whether the lake had rows that were made in just this way."""
        return recipe in self._recipes

    def twin(self, content: str, head: str) -> tuple[str, Stream]:
        """The stream with these bytes or else these first records; failing both, a new one."""
        name = self._by_content.get(content) or self._by_head.get(head, content)
        return name, self._streams.get(name, Stream())

    def touches(self, *hashes: str) -> bool:
        """Whether a staged file changes what `holds` or `twin` would say of these."""
        return not self._touched.isdisjoint(hashes)

    def beside(self, name: str, first_us: int, last_us: int) -> set[str]:
        """The other imported streams that reach into this span. One that only touches it is the
        log before or after, with coarse times. Raises NextCommitError."""
        if self._meets_staged(first_us, last_us):
            raise NextCommitError
        firsts_us, lasts_us = self._spans_us
        meeting = np.flatnonzero((firsts_us < last_us) & (first_us < lasts_us)).tolist()
        return {self._imported[index] for index in meeting} - {name}

    @cached_property
    def files(self) -> list[DataFile]:
        return self.before.snapshot.files()

    def stage(self, name: str, new: Stream, shared: dict[DataFile, Marks]) -> None:
        """`shared` marks the stored rows that stand for some of its values."""
        self._staged[name], self._shared[name] = new, shared
        old = self._streams.get(name, Stream())
        self._touched |= {name, new.content, new.head, old.recipe}

    def carry_out(self, files: list[DataFile]) -> set[str]:
        """Returns the streams that had rows before. Raises StaleError."""
        keys = {self._device._replace(stream=name): new for name, new in self._staged.items()}
        handover = Handover(self.table, set(self._staged), self._shared)
        marked = [file for shared in self._shared.values() for file in shared]

        def stored() -> bool:
            ledger = self._ledger()
            olds = {key: ledger.stream(key) for key in keys}
            there = [olds[key].recipe == new.recipe for key, new in keys.items()]
            if all(there):
                self.table.log.sync(self.before.snapshot.version, ledger.snapshot.version)
                return True
            self._staging.check(ledger.snapshot)
            # Another import may have stored some of them, or values that they have too.
            since = (s for s in ledger.streams(self._device).values() if s.recipe)
            spans = ((s.first_us, s.last_us) for s in since if s.recipe not in self._recipes)
            overtaken = any(there) or any(starmap(self._meets_staged, spans))
            if overtaken or ledger.epochs != self.before.epochs:
                raise StaleError
            former = [(old.first_us, old.last_us) for old in olds.values() if old.edges]
            every = ledger.snapshot.files() if former or marked else []
            if not set(marked) <= set(every):  # rewritten since, so the marks no longer fit
                raise StaleError
            earlier = [file for span in former for file in overlapping(every, *span)]
            add, remove = handover.apply([*earlier, *marked])
            for key, new in keys.items():
                ledger.record(key, replace(new, revision=olds[key].revision + 1))
            ledger.commit([*files, *add], remove)
            return False

        while keys and not retrying(stored):
            pass
        return handover.left

    def _meets_staged(self, first_us: int, last_us: int) -> bool:
        return any(s.first_us < last_us and first_us < s.last_us for s in self._staged.values())

    def _ledger(self) -> Ledger:
        return Ledger(self.table.snapshot(), [self._device.shard])
