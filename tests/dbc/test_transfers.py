"""Reassembly, and its promise that a batch decodes alone."""

import random
from collections import Counter
from itertools import pairwise

import isotp as can_isotp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from odolake_dbc import isotp
from odolake_dbc.context import MAX_CONTEXT_FRAMES, resumed, unfinished
from odolake_dbc.decoder import Decoder
from odolake_wire.batch import Batch
from odolake_wire.codec import pack, unpack
from odolake_wire.frames import CONTEXT, EXTENDED, FD, Frame, Frames
from tests.dbc.decoding import dbc, decode, frames_of, reply, transfer, values

LONG = "41 0C1AF8 0D32 5E0064 1004D2 5BFF A6000E1B44"
DBC = """
BO_ 1979 Maker: 30 X
 SG_ Service M : 15|8@0+ (1,0) [0|0] "" X
 SG_ Far m97 : 160|8@1+ (1,0) [0|0] "" X
BO_ 2566852862 Long: 20 X
 SG_ Far : 152|8@1+ (1,0) [0|0] "" X
BO_ 291 Plain: 8 X
 SG_ First : 0|8@1+ (1,0) [0|0] "" X
"""


def received(frames):
    origin = np.zeros(len(frames), np.int32)
    whole = isotp.receive(frames, origin, np.arange(len(frames)))[0].transfers
    spans = zip(whole.start, whole.length, strict=True)
    return [whole.buffer[start : start + length].tobytes() for start, length in spans]


def sent_by_can_isotp(payload, frame_bytes=8):
    sent, go_on = [], [can_isotp.CanMessage(0x7E0, 3, b"\x30\0\0")]
    sender = can_isotp.TransportLayerLogic(
        rxfn=lambda timeout: go_on.pop() if sent and go_on else None,
        txfn=lambda message: sent.append(bytes(message.data)),
        address=can_isotp.Address(txid=0x7E8, rxid=0x7E0),
        params={"can_fd": frame_bytes > 8, "tx_data_length": frame_bytes},
    )
    sender.send(payload)
    while sender.transmitting():
        sender.process()
    return sent


@pytest.mark.parametrize("size", [1, 7, 8, 13, 14, 111, 112, 300, 4095])
def test_frames_are_those_of_another_implementation(size):
    payload = random.Random(size).randbytes(size)
    sent = sent_by_can_isotp(payload)
    assert isotp.segment(payload) == sent
    assert received(Frames.of(Frame(0, "can0", 0x7E8, data) for data in sent)) == [payload]


@pytest.mark.parametrize("frame_bytes", [12, 24, 64])
def test_can_fd_frames_of_another_implementation(frame_bytes):
    payloads = [random.Random(size).randbytes(size) for size in (*range(1, 130), 4095)]
    sent = [data for payload in payloads for data in sent_by_can_isotp(payload, frame_bytes)]
    assert received(Frames.of(Frame(0, "can0", 0x7E8, data, FD) for data in sent)) == payloads


def on_can_fd(payload, can_id="7E8"):
    return [f"{can_id}#{data.hex()}" for data in sent_by_can_isotp(payload, 12)]


def test_a_reply_on_can_fd_gives_the_same_values_and_a_short_frame_breaks_it():
    payload = b"\x43\x0c" + bytes(range(1, 25))
    first, one, two = on_can_fd(payload)
    assert values(decode(first, one, two)) == values(decode(*reply(payload))) != {}
    assert not decode(first, one[:20], two).series


@pytest.mark.parametrize("size", [0, 4096])
def test_a_payload_that_iso_tp_cannot_carry_is_refused(size):
    with pytest.raises(ValueError, match="1 to 4095"):
        isotp.segment(bytes(size))


def test_a_broken_transfer_gives_no_value_and_spares_the_next():
    first, one, two = whole = reply(LONG)
    for broken in ([first, two], [first, two, one], [first, one], [first, one, two[:10]]):
        decoded = decode(*broken, *whole)
        assert values(decoded) == values(decode(*whole))
        assert decoded.tally.skipped == {"broken_transfer": 1}
    assert not decode(one, two).series
    assert not decode(first, one, "7E8#037F0112", two).series
    assert not decode(*whole, step_us=1_000_001).series


@pytest.mark.parametrize("lines", [reply(LONG), transfer(0xFECA, bytes(14))])
def test_a_transfer_never_joins_two_origins(lines):
    frames = frames_of(*lines)
    assert Decoder([]).decode(frames, np.array([4, 4, 4], np.int32)).series
    assert not Decoder([]).decode(frames, np.array([4, 4, 5], np.int32)).series


def test_context_is_the_open_transfers_and_nothing_else():
    done, still_open = reply(LONG, "7E9"), [*reply(LONG)[:2], *transfer(0xFECA, bytes(14))[:2]]
    frames = frames_of(*done, "123#1014410000000000", *still_open, "7E0#300000", "123#00")
    assert unfinished(frames).rows() == [row._replace(flags=CONTEXT) for row in frames.rows()[4:8]]
    assert not len(unfinished(frames_of(*still_open, "123#00", step_us=1_300_000)))
    assert not len(unfinished(Frames.of()))


def test_context_does_not_outlive_a_night_parked():
    context, later = unfinished(frames_of(*reply(LONG)[:2])), frames_of("123#00")
    assert len(resumed(context, later.shifted(1_000_000))) == 3
    assert len(resumed(context, later.shifted(8 * 3600 * 1_000_000))) == 1
    assert not len(resumed(context, Frames.of()))


def test_context_is_bounded():
    lines = [line for ecu in range(8) for line in reply(b"\x62" * 4095, f"7E{8 + ecu:X}")[:-1]]
    assert 0 < len(unfinished(frames_of(*lines, step_us=1))) <= MAX_CONTEXT_FRAMES


def traffic(rng):
    """Several senders at once on two buses, with frames lost, doubled and late."""

    def faults():
        return b"\x04\xff" + b"".join(bytes([rng.randint(1, 3), 0, 1, 1]) for _ in range(5))

    senders = [
        lambda: reply(rng.choice([LONG, "410D28", "410D29", "4303017104200300", "7F0178"])),
        lambda: reply(rng.choice([LONG, "410D28"]), "18DAF110") * rng.randint(1, 2),
        lambda: reply(b"\x61" + rng.randbytes(25), "7BB"),
        lambda: on_can_fd(b"\x43\x0e" + b"\x01\x71" * 14, "7E9"),
        lambda: transfer(0xFECA, faults()),
        lambda: transfer(0xFF10, rng.randbytes(20), receiver=0x21),
        lambda: [f"{rng.choice(['123', '0CF00400', '18FECA00'])}#{rng.randbytes(8).hex()}"],
    ]
    queues = [(bus, send, []) for bus in "ab" for send in senders]
    rows, time_us = [], 0
    while len(rows) < 350:
        bus, send, queue = rng.choice(queues)
        for _ in range(rng.randint(1, 4)):
            queue += [] if queue else frames_of(*send()).rows()
            time_us += rng.choices([0, 700, 20_000, 1_100_000], [30, 40, 30, 0.5])[0]
            copies = rng.choices([0, 1, 2], [1, 40, 2])[0]
            rows += [queue.pop(0)._replace(time_us=time_us, bus=bus)] * copies
    return Frames.of(rows)


def rows_of(decoded):
    values(decoded)
    return {
        (each.source, each.message, each.signal): list(zip(each.time_us, each.value, strict=True))
        for each in decoded.series
    }


@pytest.mark.parametrize("seed", range(12))
def test_any_cutting_gives_the_same_values_as_no_cutting(seed):
    rng, decoder = random.Random(seed), Decoder([dbc(DBC)])
    frames = traffic(rng)
    uncut = decoder.decode(frames)
    assert {"Maker", "Long", "J1939_DM1", "OBD_A6"} <= {series.message for series in uncut.series}

    cuts = sorted(rng.sample(range(1, len(frames)), rng.choice([3, 30, len(frames) - 1])))
    batches, context = [], Frames.of()
    for start, end in pairwise([0, *cuts, len(frames)]):
        batches.append(resumed(context, frames.take(slice(start, end))))
        context = unfinished(batches[-1])
    batches = [unpack(pack(Batch(batch))).frames for batch in batches]

    def together(batches):
        origin = np.repeat(np.arange(len(batches), dtype=np.int32), list(map(len, batches)))
        return decoder.decode(Frames.concat(batches), origin)

    cut = together(batches)
    assert rows_of(cut) == rows_of(uncut)
    assert (cut.tally.frames, cut.tally.unknown) == (uncut.tally.frames, uncut.tally.unknown)
    rng.shuffle(batches)
    shuffled = {name: Counter(rows) for name, rows in rows_of(together(batches)).items()}
    assert shuffled == {name: Counter(rows) for name, rows in rows_of(uncut).items()}


_IDS = [0x7E8, 0x7BB, 0x7DF, 0x800] + [
    EXTENDED | can_id for can_id in (0x18DAF110, 0x1CECFF00, 0x1CEBFF00, 0x18FECA00, 0x18FF1000)
]
_BYTES = st.sampled_from(bytes.fromhex("0001020307090d10202141424361cafeff")) | st.integers(0, 255)
_FRAMES = st.builds(
    Frame,
    st.integers(0, 3000),
    st.just("can0"),
    st.sampled_from(_IDS),
    st.lists(_BYTES, max_size=12).map(bytes) | st.lists(_BYTES, min_size=8, max_size=8).map(bytes),
    st.sampled_from([0, 0, 0, CONTEXT, FD]),
)


@given(st.lists(_FRAMES, max_size=25))
def test_any_bytes_decode_and_context_alone_gives_no_value(rows):
    decoder, frames = Decoder([dbc(DBC)]), Frames.of(rows)
    assert all(np.isfinite(found).all() for found in values(decoder.decode(frames)).values())
    assert not decoder.decode(unfinished(frames)).series
