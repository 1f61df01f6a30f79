"""The receiving end of ISO-TP for one request, frame by frame, as flow control needs it."""

from dataclasses import dataclass

from odolake_agent.obd.exchange import Answer, Reply, Trouble

FLOW_CONTROL = b"\x30\x00\x00"  # send all the rest, without pauses


@dataclass
class _Transfer:
    size: int
    data: bytes
    last_frame: bytes
    number: int = 1  # of the next frame


class Reassembly:
    def __init__(self, answer: Answer) -> None:
        self._answer = answer
        self._open: dict[int, _Transfer] = {}

    @property
    def unfinished(self) -> bool:
        return bool(self._open)

    def feed(self, time_us: int, can_id: int, frame: bytes) -> bool:
        """Adds what the frame completes to the answer. True if its sender awaits flow control."""
        kind, low = divmod(frame[0], 16) if frame else (None, 0)
        if kind == 0 and 0 < low < len(frame):
            self._answer.replies.append(Reply(time_us, can_id, frame[1 : 1 + low]))
        elif kind == 1 and len(frame) == 8 and (size := low << 8 | frame[1]) > 7:
            self._open[can_id] = _Transfer(size, frame[2:], frame)
            return True
        elif kind != 2 or not self._extend(time_us, can_id, frame):
            self._answer.troubles.append(Trouble.MALFORMED)
        return False

    def finish(self) -> None:
        self._answer.troubles += [Trouble.MALFORMED] * len(self._open)
        self._open.clear()

    def _extend(self, time_us: int, can_id: int, frame: bytes) -> bool:
        if not (transfer := self._open.get(can_id)):
            return False
        if frame == transfer.last_frame:
            return True
        missing = transfer.size - len(transfer.data)
        if frame[0] % 16 != transfer.number % 16 or len(frame) - 1 < min(missing, 7):
            del self._open[can_id]
            return False
        transfer.data += frame[1 : 1 + missing]
        transfer.last_frame = frame
        transfer.number += 1
        if len(transfer.data) == transfer.size:
            self._answer.replies.append(Reply(time_us, can_id, self._open.pop(can_id).data))
        return True


def frame_count(size: int) -> int:
    """How many frames carry a message of `size` bytes."""
    return 1 if size <= 7 else 1 + size // 7
