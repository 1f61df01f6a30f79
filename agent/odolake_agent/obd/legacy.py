"""K-line and J1850 messages, put in the CAN form so that one decoder serves every vehicle."""

from odolake_agent.obd.exchange import CODE_SERVICES, EXTENDED_REPLIES, POSITIVE, Reply

_CODES = frozenset(bytes([service + POSITIVE]) for service in CODE_SERVICES)
_VIN = b"\x49\x02"
_TESTER = (0x6B, 0xF1)  # the second byte of a header: J1850 and ISO 9141, KWP


def read_message(message: bytes, time_us: int) -> Reply | None:
    """None unless its header and check byte fit."""
    if len(message) < 5 or message[1] not in _TESTER:
        return None
    if message[-1] not in (sum(message[:-1]) % 256, _j1850_crc(message[:-1])):
        return None
    body = message[3:-1]
    if message[0] >= 0x80:  # KWP states the length: in its first byte, or else in a fourth
        length, body = (message[0] % 64, body) if message[0] % 64 else (body[0], body[1:])
        if not body or length != len(body):
            return None
    return Reply(time_us, EXTENDED_REPLIES | message[2], body)


def join_messages(messages: list[Reply], whole: bool) -> list[Reply]:
    """Nothing says how long a list of codes is, so it is only taken if the answer was `whole`."""
    joined = []
    runs: dict[tuple[int, bytes], list[Reply]] = {}
    for message in dict.fromkeys(messages):
        if message.payload[:1] in _CODES:
            runs.setdefault((message.ecu, message.payload[:1]), []).append(message)
        elif message.payload[:2] == _VIN:
            runs.setdefault((message.ecu, _VIN), []).append(message)
        else:
            joined.append(message)
    for (_, head), run in runs.items():
        parts = [message.payload[len(head) :] for message in run]
        body = _vin(parts) if head == _VIN else _codes(parts) if whole else None
        if body is not None:
            joined.append(run[-1]._replace(payload=head + body))
    return joined


def _codes(parts: list[bytes]) -> bytes | None:
    if any(len(part) % 2 for part in parts):
        return None
    pairs = [part[at : at + 2] for part in parts for at in range(0, len(part), 2)]
    codes = [pair for pair in pairs if any(pair)]
    return bytes([len(codes)]) + b"".join(codes) if len(codes) < 256 else None


def _vin(parts: list[bytes]) -> bytes | None:
    parts = sorted(parts)
    if [part[:1] for part in parts] != [bytes([number]) for number in range(1, 6)]:
        return None
    return b"\x01" + b"".join(part[1:] for part in parts)


def _j1850_crc(message: bytes) -> int:
    crc = 0xFF
    for byte in message:
        crc ^= byte
        for _ in range(8):
            crc = (crc << 1 ^ (0x1D if crc & 0x80 else 0)) & 0xFF
    return crc ^ 0xFF
