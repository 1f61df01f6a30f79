"""How a reply travels on each kind of bus. Protocols have the numbers that an ELM327 gives them."""

from odolake_sim.obd.ecu import Ecu

CAN_PROTOCOLS = (6, 7, 8, 9)
EXTENDED_PROTOCOLS = (7, 9)
K_LINE_PROTOCOLS = (3, 4, 5)
FUNCTIONAL_ID = {False: 0x7DF, True: 0x18DB33F1}  # by whether ids have 29 bits


def request_id(ecu: Ecu, extended: bool) -> int:
    return 0x18DA00F1 | ecu.address << 8 if extended else ecu.request_id


def reply_id(ecu: Ecu, extended: bool) -> int:
    return 0x18DAF100 | ecu.address if extended else ecu.reply_id


def can_frames(payload: bytes) -> list[bytes]:
    """ISO 15765-2, without padding."""
    if len(payload) <= 7:
        return [bytes([len(payload)]) + payload]
    frames = [(0x1000 + len(payload)).to_bytes(2) + payload[:6]]
    for number, start in enumerate(range(6, len(payload), 7), 1):
        frames.append(bytes([0x20 + number % 16]) + payload[start : start + 7])
    return frames


def legacy_messages(payload: bytes, address: int, protocol: int) -> list[bytes]:
    """K-line or J1850 messages, each with its header and check byte."""
    messages = []
    for body in _legacy_bodies(payload):
        if protocol in (4, 5):
            message = bytes([0x80 + len(body), 0xF1, address]) + body
        else:
            message = bytes([0x41 if protocol == 1 else 0x48, 0x6B, address]) + body
        check = sum(message) % 256 if protocol in K_LINE_PROTOCOLS else _j1850_crc(message)
        messages.append(message + bytes([check]))
    return messages


def _legacy_bodies(payload: bytes) -> list[bytes]:
    if payload[0] in (0x43, 0x47, 0x4A):  # three codes a message, and no count
        codes = payload[2:] or b"\0"
        return [payload[:1] + codes[at : at + 6].ljust(6, b"\0") for at in range(0, len(codes), 6)]
    if payload[:2] == b"\x49\x02":
        text = payload[3:].rjust(20, b"\0")
        return [payload[:2] + bytes([n + 1]) + text[4 * n : 4 * n + 4] for n in range(5)]
    return [payload]


def _j1850_crc(message: bytes) -> int:
    """The remainder of one long division by x^8 + x^4 + x^3 + x^2 + 1."""
    remainder = (int.from_bytes(message) << 8) ^ (0xFF << 8 * len(message))
    while remainder > 0xFF:
        remainder ^= 0x11D << (remainder.bit_length() - 9)
    return remainder ^ 0xFF
