from odolake_agent.packer import Packer
from odolake_wire.batch import Batch
from odolake_wire.codec import unpack
from odolake_wire.frames import CONTEXT, Frame, Frames
from odolake_wire.samples import Name, Sample, Samples

FIRST = Frame(1_000_000, "can0", 0x7E8, bytes.fromhex("100A430401330171"))
REST = Frame(1_002_000, "can0", 0x7E8, bytes.fromhex("2104200300AAAAAA"))


def packed(*batches):
    packer = Packer()
    return [unpack(entry.packed) for batch in batches for entry in packer.entries(batch)]


def test_a_batch_after_two_days_parked_does_not_span_them():
    late = REST._replace(time_us=2 * 86_400_000_000)
    _, woken = packed(Batch(Frames.of([FIRST])), Batch(Frames.of([late])))
    assert woken.frames.rows() == [late]


def test_a_batch_without_frames_neither_carries_nor_ends_a_transfer():
    beat = Batch(samples=Samples.of([Sample(1_001_000, Name("a", "b", "c"), 1)]))
    _, between, last = packed(Batch(Frames.of([FIRST])), beat, Batch(Frames.of([REST])))
    assert between.frames.rows() == []
    assert last.frames.rows() == [FIRST._replace(flags=CONTEXT), REST]
