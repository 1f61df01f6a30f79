"""MQTT 3.1.1's PUBLISH packets of QoS 0, to and from bytes. No I/O."""

PUBLISH = 0x30  # the first byte, with no flag set
_LENGTH_BYTES = 4


def publish_packet(topic: str, payload: bytes) -> bytes:
    name, head = topic.encode(), [PUBLISH]
    length = 2 + len(name) + len(payload)
    while length >= 128:
        length, low = divmod(length, 128)
        head.append(low + 128)
    return bytes([*head, length]) + len(name).to_bytes(2) + name + payload


class Packets:
    """Takes those packets out of a stream, and leaves all others, each whole, in `others`."""

    def __init__(self) -> None:
        self.others = bytearray()
        self._held = bytearray()

    def feed(self, read: bytes) -> list[tuple[str, bytes]]:
        """The topic and the payload of each message that is now complete."""
        held, start, messages = self._held, 0, []
        held += read
        while (span := _content(held, start)) and span[1] <= len(held):
            first, end = span
            if held[start] == PUBLISH:
                payload = first + 2 + int.from_bytes(held[first : first + 2])
                topic = held[first + 2 : min(payload, end)].decode(errors="replace")
                messages.append((topic, bytes(held[payload:end])))
            else:
                self.others += held[start:end]
            start = end
        del held[:start]
        return messages


def _content(held: bytearray, start: int) -> tuple[int, int] | None:
    """Where the packet's content starts and ends; None until its length has come."""
    length = 0
    for count, byte in enumerate(held[start + 1 : start + 1 + _LENGTH_BYTES], 1):
        length += byte % 128 << 7 * (count - 1)
        if byte < 128 or count == _LENGTH_BYTES:
            return start + 1 + count, start + 1 + count + length
    return None
