import struct

import msgspec
import numpy as np
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from odolake_wire import codec
from odolake_wire.batch import Batch
from odolake_wire.codec import pack, unpack, unpack_each
from odolake_wire.errors import Reason, RefusedError
from odolake_wire.frames import BITRATE_SWITCH, CONTEXT, EXTENDED, FD, ID_MASK, Frame, Frames
from odolake_wire.samples import Name, Sample, Samples
from tests.wire.examples import BATCH

times = st.integers(0, 600) | st.integers(-(2**60), 2**60)
ids = st.integers(0, 3) | st.integers(0, 0x7FF) | st.integers(EXTENDED, EXTENDED | ID_MASK)
buses = st.sampled_from(["can0", "2", "bus ü"])
classic = st.builds(Frame, times, buses, ids, st.binary(max_size=8), st.sampled_from([0, CONTEXT]))
fd_data = st.sampled_from([0, 8, 12, 20, 64]).flatmap(lambda n: st.binary(min_size=n, max_size=n))
fd = st.builds(Frame, times, buses, ids, fd_data, st.sampled_from([FD, FD | BITRATE_SWITCH]))
names = st.builds(Name, buses, st.text(max_size=4), st.sampled_from(["a", "b"]))
samples = st.builds(Sample, times, names, st.floats(allow_nan=False))


def reason_for(packed):
    with pytest.raises(RefusedError) as refusal:
        unpack(packed)
    return refusal.value.reason


def body_of(batch):
    return zstandard.decompress(pack(batch)[1:])


def repacked(body, **options):
    return b"\x01" + zstandard.ZstdCompressor(**options).compress(body)


def with_header(index, value):
    body = body_of(BATCH)
    end = 4 + struct.unpack_from("<I", body)[0]
    fields = msgspec.msgpack.decode(body[4:end])
    fields[index] = value
    header = msgspec.msgpack.encode(fields)
    return repacked(struct.pack("<I", len(header)) + header + body[end:])


@settings(max_examples=60)
@given(st.lists(classic) | st.lists(classic | fd), st.lists(samples), st.sampled_from([1, 1000]))
def test_a_batch_comes_back_as_it_was_to_its_resolution(frames, values, resolution_us):
    def rounded(rows):
        return [row._replace(time_us=row.time_us - row.time_us % resolution_us) for row in rows]

    back = unpack(pack(Batch(Frames.of(frames), Samples.of(values), resolution_us, 7, "VIN")))
    assert back.frames.rows() == rounded(frames)
    assert back.samples.rows() == rounded(values)
    assert (back.resolution_us, back.profile_version, back.vin) == (resolution_us, 7, "VIN")


@settings(max_examples=30)
@given(
    st.lists(st.none() | st.tuples(st.lists(classic | fd), st.lists(samples), times), max_size=5)
)
def test_batches_that_are_unpacked_together_keep_apart(contents):
    def packed(frames, values, offset_us):
        return pack(Batch(Frames.of(frames), Samples.of(values)).shifted(-offset_us)), offset_us

    backs = unpack_each(packed(*each) if each else (b"bad", 0) for each in contents)
    for content, back in zip(contents, backs, strict=True):
        if content:
            assert (back.frames.rows(), back.samples.rows()) == content[:2]
        else:
            assert back.reason == Reason.UNKNOWN_VERSION


def test_many_small_batches_with_sums_and_resolutions_of_their_own():
    random, sent = np.random.default_rng(3), []
    for number in range(400):
        step_us = 10 ** (number % 4)
        heads = (random.bytes(number % 8) for _ in range(50))
        rows = [
            Frame(row * step_us, "can0", row % 3, head + bytes([sum(head) % 256]))
            for row, head in enumerate(heads)
        ]
        sent.append((rows, pack(Batch(Frames.of(rows), resolution_us=step_us))))
    backs = unpack_each((packed, 0) for _, packed in sent)
    assert [back.frames.rows() for back in backs] == [rows for rows, _ in sent]


@pytest.mark.parametrize("length", [1, 2, 5, 8, 12])
@pytest.mark.parametrize("kinds", [1, 256, 257])
def test_frames_that_end_in_a_sum_come_back(length, kinds):
    random = np.random.default_rng(length)
    rows = []
    for index in range(1500):
        head = random.bytes(min(length, 8) - 1)
        data = head + bytes([(sum(head) + index % kinds) % 256]) + random.bytes(max(length - 8, 0))
        rows.append(Frame(index * 255, "can0", index % kinds, data, FD * (length > 8)))
    assert unpack(pack(Batch(Frames.of(rows)))).frames.rows() == rows


def test_a_batch_past_a_limit_is_not_packed():
    random = np.random.default_rng(1)
    quiet = Frames.of([Frame(0, "can0", 1, b"")]).take(np.zeros(codec.MAX_ROWS + 1, int))
    wide = Frames.of([Frame(0, "can0", 1, bytes(64), FD)]).take(np.zeros(codec.MAX_ROWS, int))
    noisy = Frames.of(Frame(0, "can0", 1, random.bytes(64), FD) for _ in range(2000))
    assert len(unpack(pack(Batch(quiet.take(slice(1, None)))))) == codec.MAX_ROWS
    for frames, unit in ((quiet, "rows"), (noisy, "bytes packed")):
        with pytest.raises(RefusedError, match=f"too_large.*{unit}"):
            pack(Batch(frames))
    spread = Frames(**{**vars(wide), "time_us": np.arange(len(wide)) * 1000})
    with pytest.raises(RefusedError, match="bytes unpacked"):
        pack(Batch(spread))


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: b"", Reason.UNKNOWN_VERSION),
        (lambda: b"\x02" + pack(BATCH)[1:], Reason.UNKNOWN_VERSION),
        (lambda: b"\x01" * (codec.MAX_PACKED_BYTES + 1), Reason.TOO_LARGE),
        (lambda: repacked(bytes(codec.MAX_UNPACKED_BYTES + 1)), Reason.TOO_LARGE),
        (lambda: with_header(6, codec.MAX_ROWS), Reason.TOO_LARGE),
        (lambda: with_header(6, 2**40), Reason.MALFORMED),
        (lambda: with_header(5, codec.MAX_UNPACKED_BYTES), Reason.MALFORMED),
        (lambda: with_header(5, 0), Reason.MALFORMED),
        (lambda: with_header(0, 0), Reason.MALFORMED),
        (lambda: with_header(3, []), Reason.MALFORMED),
        (lambda: with_header(4, []), Reason.MALFORMED),
        (lambda: with_header(2, "V" * 201), Reason.MALFORMED),
        (lambda: repacked(body_of(BATCH), write_content_size=False), Reason.MALFORMED),
        (lambda: repacked(body_of(BATCH) + b"\0"), Reason.MALFORMED),
        (lambda: repacked(b"\xff" * 4), Reason.MALFORMED),
        (lambda: pack(BATCH) + b"\0", Reason.MALFORMED),
        (lambda: pack(BATCH)[:-1], Reason.MALFORMED),
        (lambda: b"\x01", Reason.MALFORMED),
    ],
)
def test_bad_batches_are_refused_by_reason(make, reason):
    assert reason_for(make()) == reason


def test_a_header_nested_without_end_is_refused():
    nested = msgspec.Raw(b"\x91" * 200_000 + b"\x90")
    assert reason_for(with_header(4, nested)) == Reason.MALFORMED


def test_a_garbled_body_is_refused_or_is_a_well_formed_batch():
    body, random = body_of(BATCH), np.random.default_rng(2)
    refused = 0
    for place in range(len(body)):
        garbled = bytearray(body)
        garbled[place] ^= int(random.integers(1, 256))
        assert reason_for(repacked(body[:place])) == Reason.MALFORMED
        try:
            batch = unpack(repacked(bytes(garbled)))
        except RefusedError:
            refused += 1
            continue
        assert len(batch.frames.rows()) + len(batch.samples.rows()) == len(BATCH)
        assert all(row.can_id < 0x800 or row.can_id >> 29 == 4 for row in batch.frames.rows())
    assert refused > 20
