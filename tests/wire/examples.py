"""One of everything that goes on the wire."""

from odolake_wire.batch import Batch
from odolake_wire.frames import BITRATE_SWITCH, CONTEXT, EXTENDED, FD, REMOTE, Frame, Frames
from odolake_wire.messages import (
    Acknowledgement,
    Delivery,
    Receipt,
    TimeReply,
    TimeRequest,
    Verdict,
)
from odolake_wire.samples import Name, Sample, Samples
from odolake_wire.topics import Address

ADDRESS, KEY, STREAM = Address("acme", "van-1"), bytes(range(32)), bytes(range(16))
T = 1_780_000_000_000_000
FRAMES = [
    Frame(T - 900, "can0", 0x7E8, bytes.fromhex("1014490201314731"), CONTEXT),
    *(Frame(T + 10 * n, "can0", 0x123, bytes([n * n, 7, n * n + 9])) for n in range(4)),
    Frame(T + 5, "can1", EXTENDED | 0x123, b"\xff"),
    Frame(T + 4_000_000, "can1", 0x200, bytes(range(12)), FD | BITRATE_SWITCH),
    Frame(T + 4_000_001, "can0", 0x300, b"", REMOTE),
]
SAMPLES = [
    Sample(T + 1, Name("gnss", "GNSS", "Latitude"), 56.1234567),
    Sample(T + 1, Name("gnss", "GNSS", "Speed"), 0.0),
]
BATCH = Batch(Frames.of(FRAMES), Samples.of(SAMPLES), 1, 3, "1D4GP00R55B123450")
MESSAGES = [
    Delivery(STREAM, 300, b"packed", -5, True, 77, 12),
    Acknowledgement(tuple(Receipt(STREAM, 300, verdict, 77, "why") for verdict in Verdict)),
    TimeRequest(b"nonce"),
    TimeReply(b"nonce", T),
]
