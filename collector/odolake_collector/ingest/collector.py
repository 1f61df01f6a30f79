"""The collector without its network: messages go in, and sealed answers come out."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from odolake_collector.home import Home
from odolake_collector.ingest.committer import Committer, Outcome, Progress
from odolake_collector.ingest.gate import Arrival, Gate, Sender
from odolake_collector.ingest.inbox import Inbox
from odolake_collector.ingest.limits import Limits
from odolake_collector.ingest.rows import UndecodableError
from odolake_collector.ingest.status import Counts
from odolake_wire.errors import OdolakeError, Reason
from odolake_wire.messages import Acknowledgement, Receipt, Verdict
from odolake_wire.seal import Kind

log = logging.getLogger(__name__)

_WORKERS = 4  # tenants that commit at once
_LONGEST_PAUSE_S = 15
_RECEIPTS_A_MESSAGE = 2000


class Collector:
    def __init__(
        self,
        home: Home,
        publish: Callable[[str, bytes], None],
        on_commit: Callable[[str], None] = lambda tenant: None,
        counts: Counts | None = None,
    ) -> None:
        self.counts = counts or Counts()
        self.gate = Gate(home.vault, self.counts, self._admit, publish)
        self._home, self._on_commit = home, on_commit
        self._inbox, self._limits = Inbox(), Limits()
        self._committers: dict[str, Committer] = {}
        self._failures: Counter[str] = Counter()
        self._workers = [threading.Thread(target=self._work, daemon=True) for _ in range(_WORKERS)]

    def start(self) -> None:
        self.gate.refresh()
        for worker in self._workers:
            worker.start()

    def stop(self) -> None:
        """Commits and acknowledges what has been taken."""
        self.gate.close()
        self._inbox.close()
        for worker in self._workers:
            worker.join()

    @property
    def working(self) -> bool:
        return all(worker.is_alive() for worker in self._workers)

    @property
    def waiting_bytes(self) -> int:
        return self._inbox.size

    def _admit(self, arrival: Arrival) -> None:
        tenant = self.gate.directories[arrival.address.tenant].tenant
        allowed = self._limits.allow(tenant, len(arrival.delivery.packed), time.monotonic())
        if not allowed or not self._inbox.put(arrival):
            self._report(arrival.address.tenant, Progress([Outcome(arrival, Verdict.LATER)]))

    def _work(self) -> None:
        while turn := self._inbox.take():
            tenant, arrivals = turn
            started_s = time.monotonic()
            try:
                self._store(tenant, arrivals)
                self._failures[tenant] = 0
            except Exception as error:
                self._failures[tenant] += 1
                log.error(
                    "%s: cannot store; the vehicles keep their data: %s",
                    tenant,
                    error,
                    exc_info=not isinstance(error, OdolakeError | OSError),
                )
                self._acknowledge(Outcome(arrival, Verdict.LATER) for arrival in arrivals)
            finally:
                failures = min(self._failures[tenant], 10)
                self.counts.turn_ended(tenant, time.monotonic() - started_s, failures > 0)
                self._inbox.done(tenant, min(2**failures - 1, _LONGEST_PAUSE_S))

    def _store(self, tenant: str, arrivals: Sequence[Arrival]) -> None:
        directory = self.gate.directories[tenant]
        place = self._home.lake(directory.tenant).url
        if place not in self._committers:
            self._committers[place] = Committer(self._home, directory)
        try:
            self._committers[place].store(arrivals, partial(self._report, tenant))
        except UndecodableError:
            # Find the batch that did it, so that the rest pass.
            if half := len(arrivals) // 2:
                self._store(tenant, arrivals[:half])
                self._store(tenant, arrivals[half:])
            else:
                log.exception("%s: a batch cannot be decoded; its vehicle sets it aside", tenant)
                refused = Outcome(arrivals[0], Verdict.REFUSED, Reason.MALFORMED)
                self._report(tenant, Progress([refused]))

    def _report(self, tenant: str, progress: Progress) -> None:
        self._acknowledge(progress.outcomes)
        ends = ("repeated" if o.repeated else o.verdict.name.lower() for o in progress.outcomes)
        totals = Counter(f"batches_{end}" for end in ends)
        totals.update(frames=progress.tally.frames, values=progress.values)
        self.counts.took(tenant, +totals, progress.tally)
        for outcome in progress.outcomes:
            if outcome.verdict == Verdict.REFUSED:
                self.counts.refused(tenant, outcome.reason)
        if progress.values:
            self._on_commit(tenant)

    def _acknowledge(self, outcomes: Iterable[Outcome]) -> None:
        receipts: dict[Sender, list[Receipt]] = {}
        for outcome in outcomes:
            sent = outcome.arrival.delivery
            receipts.setdefault(outcome.arrival.sender, []).append(
                Receipt(sent.stream, sent.sequence, outcome.verdict, sent.attempt, outcome.reason)
            )
        for sender, all_of in receipts.items():
            self.counts.settled(sender.address, sum(r.verdict != Verdict.LATER for r in all_of))
            for start in range(0, len(all_of), _RECEIPTS_A_MESSAGE):
                some = tuple(all_of[start : start + _RECEIPTS_A_MESSAGE])
                self.gate.answer(sender, Kind.ACKNOWLEDGEMENT, Acknowledgement(some))
