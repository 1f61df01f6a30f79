"""Live values, read as fast as this adapter and this vehicle allow.

Two things save time: several PIDs in one request, and telling the link how many frames to expect.
Clones and ECUs get each of them wrong in several ways, so each is tried before it is used, and
whatever a fast request misses is asked for again in the plainest way.
"""

from collections import Counter
from collections.abc import Sequence

from odolake_agent.obd.client import Client
from odolake_agent.obd.exchange import HELLO, Answer, Reply, Request, Service, Trouble
from odolake_agent.obd.reassembly import frame_count
from odolake_agent.obd.vetting import pids_in
from odolake_dbc.obd.replies import MAX_PIDS
from odolake_dbc.obd.table import pids

_STRIKES = 3
_TRIES = 2  # so that one lost reply does not turn a feature off
_LINK_TROUBLES = {Trouble.ADAPTER_ERROR, Trouble.ADAPTER_RESET, Trouble.BUS_ERROR, Trouble.TIMEOUT}

_Value = tuple[int, int]  # an ECU and a PID


class LiveReader:
    def __init__(self, client: Client) -> None:
        self.batch_size = 1
        self.counts_frames = False
        self._client = client
        self._lengths: dict[_Value, int] = {}  # of all that has ever been answered
        self._unanswered: Counter[_Value] = Counter()
        self._strikes: Counter[int] = Counter()  # fast requests in a row that missed a PID

    def probe(self) -> None:
        """Finds out what works. Nothing that it reads is kept."""
        client = self._client
        self._strikes.clear()
        self._unanswered.clear()
        self.counts_frames = any(
            {reply.ecu for reply in client.ask(HELLO, len(client.ecus)).replies} >= client.ecus
            for _ in range(_TRIES)
        )
        self.batch_size = 1
        plain = [pid for pid in client.live_pids() if pids()[pid].other_length is None]
        if client.link.on_can:
            self.batch_size = self._largest_batch(plain)

    def can_share(self, pid: int) -> bool:
        """Whether it may be in a request with others."""
        if self._strikes[pid] >= _STRIKES:
            return False
        # Of a PID that has two lengths, only a reply that holds nothing else shows which.
        known = pids()[pid]
        lengths = (self._lengths.get(value) for value in self._expected([pid]))
        return known.other_length is None or all(length == known.length for length in lengths)

    def read(self, wanted: Sequence[int]) -> list[Reply]:
        """At most `batch_size` PIDs, and several only if each `can_share`."""
        expected = self._expected(wanted)
        wanted = [pid for pid in wanted if any(value[1] == pid for value in expected)]
        if not wanted:
            return []
        counted = self.counts_frames and self._strikes[wanted[0]] < _STRIKES
        answer, found = self._ask(wanted, self._frames(expected) if counted else None)
        replies = answer.replies
        if _LINK_TROUBLES.intersection(answer.troubles):
            return replies
        for pid in wanted:
            missing = {value for value in expected - found if value[1] == pid}
            if missing and (counted or len(wanted) > 1):
                again, recovered = self._ask([pid], None)
                replies += [reply for reply in again.replies if (reply.ecu, pid) not in found]
                self._strikes[pid] += bool(missing & recovered)
                missing -= recovered
            elif counted or len(wanted) > 1:
                self._strikes[pid] = 0
            self._unanswered.update(missing)
        return replies

    def _ask(self, wanted: Sequence[int], frames: int | None) -> tuple[Answer, set[_Value]]:
        answer = self._client.ask(Request(Service.LIVE, bytes(wanted)), frames)
        found = set()
        for reply in answer.replies:
            for pid, data in pids_in(reply.payload):
                found.add((reply.ecu, pid))
                self._lengths[reply.ecu, pid] = len(data)
                self._client.supported.setdefault(pid, set()).add(reply.ecu)
        return answer, found

    def _expected(self, wanted: Sequence[int]) -> set[_Value]:
        """Some ECUs list a PID that they never answer. One that has answered is never given up."""
        listed = ((ecu, pid) for pid in wanted for ecu in self._client.supported.get(pid, ()))
        return {v for v in listed if v in self._lengths or self._unanswered[v] < _STRIKES}

    def _frames(self, expected: set[_Value]) -> int:
        sizes: Counter[int] = Counter()
        for ecu, pid in expected:
            sizes[ecu] += 1 + self._lengths.get((ecu, pid), pids()[pid].length)
        return sum(frame_count(1 + size) for size in sizes.values())

    def _largest_batch(self, candidates: list[int]) -> int:
        answering: list[int] = []
        for pid in candidates:
            if len(answering) < MAX_PIDS and self._answers([pid]):
                answering.append(pid)
        for size in (MAX_PIDS, 3, 2):
            batch = answering[:size]
            if len(batch) > 1 and any(self._answers(batch) for _ in range(_TRIES)):
                return len(batch)
        return 1

    def _answers(self, wanted: list[int]) -> bool:
        frames = self._frames(self._expected(wanted)) if self.counts_frames else None
        return {pid for _, pid in self._ask(wanted, frames)[1]} == set(wanted)
