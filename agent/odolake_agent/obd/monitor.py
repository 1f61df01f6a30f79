"""Raw CAN through an ELM327's monitor mode, which transmits nothing."""

from collections import Counter
from collections.abc import Iterator
from functools import reduce
from itertools import cycle
from operator import or_

from odolake_agent.obd.clock import now_s
from odolake_agent.obd.elm_link import ElmLink
from odolake_agent.obd.elm_text import PROMPT, can_id_of, is_hex, squeezed, trouble_of
from odolake_agent.obd.exchange import CAN_PROTOCOLS, Trouble
from odolake_agent.sources import Sink
from odolake_wire.frames import EXTENDED, ID_MASK, Frame, Frames, format_id
from odolake_wire.names import OBD_BUS
from odolake_wire.obd_config import Obd, marked

_HAND_OVER_S = 0.2
_SILENCE_S = 3.0  # after which it checks the adapter, and tries the next protocol if unsure
_PARKED_S = 30.0


class FrameReader:
    """Lines to frames. No I/O."""

    def __init__(self, extended: bool) -> None:
        self._width = 8 if extended else 3
        self._parities: Counter[int] = Counter()

    def read(self, text: str) -> tuple[int, bytes] | None:
        """Of a squeezed line of hex digits."""
        head, rest = text[: self._width], text[self._width :]
        # ATD1 puts the length in one digit before the data, which shows up a line that lost
        # characters. Clones say OK to it either way, so most lines decide whether it is there.
        self._parities[len(rest) % 2] += 1
        if self._parities[1] >= self._parities[0]:
            if not rest or int(rest[0], 16) * 2 != len(rest) - 1:
                return None
            rest = rest[1:]
        can_id = can_id_of(head) if len(head) == self._width else None
        if can_id is None or len(rest) % 2 or len(rest) > 16:
            return None
        return can_id, bytes.fromhex(rest)


class Monitor:
    def __init__(self, link: ElmLink, settings: Obd, sink: Sink) -> None:
        self._link, self._console, self._sink = link, link.console, sink
        self._ids = {marked(can_id) for can_id in settings.monitor_ids}
        widths = {can_id >= EXTENDED for can_id in self._ids} or {False, True}
        likely = [protocol for protocol in CAN_PROTOCOLS if protocol % 2 in widths]
        self._protocols = [settings.protocol] if settings.protocol else likely
        self._last_us = 0
        self._heard_s = now_s(self._console.clock)
        self._parked: bool | None = None

    def run(self) -> None:
        """Returns only if the adapter cannot monitor, and leaves it as after a reset."""
        found = False
        protocols = cycle(self._protocols)
        while True:
            if not found:
                protocol = next(protocols)
                reader = FrameReader(extended=protocol % 2 == 1)
            if not self._configure(protocol) or (frames := self._monitor(reader)) is None:
                self._link.reset()
                return
            found |= frames > 0

    def _configure(self, protocol: int) -> bool:
        link = self._link
        link.reset()
        link.prepare(protocol)
        for optional in ("ATCSM1", "ATD1", *self._filter_commands(protocol % 2 == 1)):
            link.set(optional)
        return link.set("ATCAF0")

    def _filter_commands(self, extended: bool) -> list[str]:
        """The adapter has one filter, so it is given the bits that all wanted ids share."""
        ids = [can_id for can_id in self._ids if (can_id >= EXTENDED) == extended]
        if not ids:
            return []
        differing = reduce(or_, (can_id ^ ids[0] for can_id in ids))
        mask = (EXTENDED | ID_MASK if extended else 0x7FF) & ~differing
        return [f"ATCF{format_id(ids[0] & mask)}", f"ATCM{format_id(mask)}"]

    def _monitor(self, reader: FrameReader) -> int | None:
        """Until the bus is silent or the adapter in doubt: how many frames, or None if it can't."""
        console, clock = self._console, self._console.clock
        total, began_s = 0, now_s(clock)
        console.begin("ATMA")
        while now_s(clock) - max(began_s, self._heard_s) < _SILENCE_S:
            frames, notes = self._take(console.lines(_HAND_OVER_S), reader)
            total += frames
            if not total and {"OK", "?"} & set(notes):
                return None
            if Trouble.ADAPTER_RESET in map(trouble_of, notes):
                return total
            if console.in_step:  # it stopped by itself, as it does when its buffer is full
                clock.pause(0 if frames else _HAND_OVER_S)
                console.begin("ATMA")
        return total + self._take(console.interrupt(), reader)[0]

    def _take(self, lines: Iterator[str], reader: FrameReader) -> tuple[int, list[str]]:
        """Hands frames over until a prompt. Gives their number, and the lines that were none."""
        frames, notes = [], []
        try:
            for text in map(squeezed, lines):
                if text == PROMPT:
                    self._console.in_step = True
                    break
                if not is_hex(text) or not (frame := reader.read(text)):
                    notes.append(text)
                elif not self._ids or frame[0] in self._ids:
                    # Lines come in bursts, and must keep their order.
                    self._last_us = max(self._last_us + 1, self._console.clock.now_us())
                    frames.append(Frame(self._last_us, OBD_BUS, *frame))
        finally:
            self._report(frames, notes)
        return len(frames), notes

    def _report(self, frames: list[Frame], notes: list[str]) -> None:
        sink, time_s = self._sink, now_s(self._console.clock)
        for note in notes:
            if note not in ("", "STOPPED", "OK") and not note.endswith("RTR"):
                sink.count(trouble_of(note).value)
        if frames:
            self._heard_s = time_s
            sink.add_frames(Frames.of(frames))
            sink.note_activity()
        parked = False if frames else True if time_s - self._heard_s > _PARKED_S else self._parked
        if parked is not None and parked != self._parked:
            self._parked = parked
            sink.set_parked(parked)
