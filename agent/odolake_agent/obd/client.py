"""The services of OBD-II, the same on either link."""

from collections.abc import Callable, Iterator

from odolake_agent.obd.exchange import HELLO, Answer, Link, Reply, Request, Service
from odolake_agent.obd.vetting import listed_pids, vet, vin_in
from odolake_dbc.obd.makers import VIN_IDS
from odolake_dbc.obd.table import pids

FREEZE_CAUSE = 0x02  # the PID that names the code for which a frame was stored
_BITMAP_EVERY = 0x20
_VIN_TRIES = 3


class Client:
    """Every method gives only valid replies, and passes what went wrong to `count`."""

    def __init__(self, link: Link, count: Callable[[str], None]) -> None:
        self.link = link
        self.ecus: set[int] = set()
        self.supported: dict[int, set[int]] = {}  # the ECUs that have each PID
        self._count = count

    def ask(self, request: Request, frames: int | None = None) -> Answer:
        return self._vetted(request, self.link.ask(request, frames))

    def connect(self) -> bool:
        """True only after a valid reply to 01 00, whatever else the adapter says."""
        replies = self._vetted(HELLO, self.link.hail()).replies
        self.ecus, self.supported = set(), {}
        self._note_support(0, replies)
        return bool(replies)

    def discover(self) -> None:
        """Adds to `supported`, so that an ECU that started late is found the next time."""
        for base in range(0, 0x100, _BITMAP_EVERY):
            if base == 0 or base in self.supported:
                request = Request(Service.LIVE, bytes([base]))
                self._note_support(base, self.ask(request).replies or self.ask(request).replies)

    def live_pids(self) -> list[int]:
        """Those that the vehicle supports and the decoder knows."""
        return sorted(pid for pid in self.supported if _is_value(pid))

    def read_vin(self) -> str | None:
        # Asked more than once, since without it a new vehicle would be taken for the last one.
        for _ in range(_VIN_TRIES):
            replies = self.ask(Request(Service.VEHICLE, b"\x02")).replies
            for reply in sorted(replies, key=lambda reply: reply.ecu):
                if vin := vin_in(reply.payload):
                    return vin
        return None

    def read_codes(self, service: Service) -> list[Reply]:
        """An ECU that gives no reply has not said that it has no codes."""
        return self.ask(Request(service)).replies

    def read_freeze_frame(self) -> Iterator[list[Reply]]:
        """One request at each step, so that the caller can poll in between."""

        def read(pid: int) -> list[Reply]:
            return self.ask(Request(Service.FREEZE_FRAME, bytes([pid, 0]))).replies

        causes = [reply for reply in read(FREEZE_CAUSE) if any(reply.payload[3:])]
        yield causes
        holders = {reply.ecu for reply in causes}  # the others answer with filler
        wanted = {0} if holders else set()
        while wanted:
            wanted.remove(pid := min(wanted))
            replies = [reply for reply in read(pid) if reply.ecu in holders]
            if pid % _BITMAP_EVERY:
                yield replies
                continue
            listed = {each for reply in replies for each in listed_pids(pid, reply.payload[3:])}
            wanted |= {each for each in listed if each in pids() and each != FREEZE_CAUSE}

    def _vetted(self, request: Request, answer: Answer) -> Answer:
        answer = vet(request, answer)
        for trouble in answer.troubles:
            self._count(trouble.value)
        return answer

    def _note_support(self, base: int, replies: list[Reply]) -> None:
        for reply in replies:
            self.ecus.add(reply.ecu)
            for pid in listed_pids(base, reply.payload[2:]):
                self.supported.setdefault(pid, set()).add(reply.ecu)


def asks_for_vin(request: Request) -> bool:
    return request.service == Service.MAKER and int.from_bytes(request.parameters) in VIN_IDS


def _is_value(pid: int) -> bool:
    return pid in pids() and pid % _BITMAP_EVERY != 0 and pid != FREEZE_CAUSE
