"""What the AT commands of a simulated ELM327 set, and how that shapes its output."""

import re
from dataclasses import dataclass

_SWITCHES = {
    "E": "echo",
    "H": "headers",
    "L": "linefeeds",
    "S": "spaces",
    "D": "lengths",
    "CAF": "formatting",
}
_ACCEPTED = re.compile(r"M[01]|CSM[01]|AL|NL|FCSD[0-9A-F]+|SW[0-9A-F]{2}")
_ID = "([0-9A-F]{3}|[0-9A-F]{8})"


@dataclass
class Options:
    echo: bool = True
    headers: bool = False
    linefeeds: bool = False
    spaces: bool = True
    lengths: bool = False
    formatting: bool = True
    adaptive: int = 1
    timeout_s: float = 0.2
    header: int | None = None
    priority: int = 0x18
    filter: int = 0
    mask: int = 0
    flow_header: int | None = None
    own_flow: bool = False

    def apply(self, command: str) -> bool:
        """Whether `command`, without its AT, is one that sets an option."""
        if command[:-1] in _SWITCHES and command[-1] in "01":
            setattr(self, _SWITCHES[command[:-1]], command[-1] == "1")
        elif found := re.fullmatch("AT([012])", command):
            self.adaptive = int(found[1])
        elif found := re.fullmatch("ST([0-9A-F]{2})", command):
            self.timeout_s = 0.004 * int(found[1], 16) or 0.2
        elif found := re.fullmatch("SH([0-9A-F]{3}|[0-9A-F]{6})", command):
            self.header = int(found[1], 16)
        elif found := re.fullmatch("CP([01][0-9A-F])", command):
            self.priority = int(found[1], 16)
        elif found := re.fullmatch(f"CRA{_ID}", command):
            self.filter, self.mask = int(found[1], 16), 0x1FFFFFFF
        elif command in ("CRA", "AR"):
            self.filter = self.mask = 0
        elif found := re.fullmatch(f"C([FM]){_ID}", command):
            setattr(self, "filter" if found[1] == "F" else "mask", int(found[2], 16))
        elif found := re.fullmatch(f"FCSH{_ID}", command):
            self.flow_header = int(found[1], 16)
        elif command == "FCSM0" or (command == "FCSM1" and self.flow_header is not None):
            self.own_flow = command == "FCSM1"
        else:
            return bool(_ACCEPTED.fullmatch(command))
        return True

    def passes(self, can_id: int) -> bool:
        return not (can_id ^ self.filter) & self.mask

    def text(self, data: bytes) -> str:
        return data.hex(" ").upper() + " " if self.spaces else data.hex().upper()

    def frame_line(self, can_id: int, data: bytes, length: int) -> str:
        if not self.headers:
            return self.text(data)
        gap = " " if self.spaces else ""
        head = self.text(can_id.to_bytes(4)) if can_id > 0x7FF else f"{can_id:03X}{gap}"
        return head + (f"{length}{gap}" if self.lengths else "") + self.text(data)

    def reply_lines(self, can_id: int, frames: list[bytes]) -> list[str]:
        if self.headers:
            # The padding of a single frame is left out, that of a last frame is not.
            shown = frames if len(frames) == 1 else [frame.ljust(8, b"\0") for frame in frames]
            return [self.frame_line(can_id, frame, 8) for frame in shown]
        if len(frames) == 1:
            return [self.text(frames[0][1:])]
        parts = [frames[0][2:], *(frame[1:].ljust(7, b"\0") for frame in frames[1:])]
        numbered = [f"{number % 16:X}: {self.text(part)}" for number, part in enumerate(parts)]
        return [frames[0][:2].hex()[1:].upper(), *numbered]
