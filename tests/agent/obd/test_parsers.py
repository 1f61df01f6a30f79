import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from odolake_agent.obd import legacy
from odolake_agent.obd.elm_text import LONGEST_LINE, Lines, read_answer
from odolake_agent.obd.exchange import LinkError, Request, Service, frames_of
from odolake_agent.obd.monitor import FrameReader
from odolake_agent.obd.reassembly import frame_count
from odolake_agent.obd.vetting import vet
from odolake_dbc.decoder import Decoder
from odolake_sim.obd.elm_options import Options
from odolake_sim.obd.framing import can_frames, legacy_messages
from odolake_wire.frames import EXTENDED
from tests.agent.obd.bench import SPEED, Bench

WORDS = [
    *(b"7E8", b"7E9", b"18DAF110", b"486B10", b"83F110", b"\r", b"\r", b"\r", b"\n", b">", b" "),
    *(b"03410D32", b"100A410C1AF80D32", b"2105821120000000", b"037F0178", b"0443010171", b"41"),
    *(b"\0", b"\xfc", b"0", b"FF", b"SEARCHING...", b"NO DATA", b"<DATA ERROR", b"?", b"ELM327"),
]
outputs = st.lists(st.sampled_from(WORDS) | st.binary(max_size=8), max_size=40).map(b"".join)
REQUESTS = [
    Request(Service.LIVE, b"\x0c\x0d\x05\x11"),
    Request(Service.FREEZE_FRAME, b"\x0c\0"),
    Request(Service.STORED_CODES),
    Request(Service.VEHICLE, b"\x02"),
]


@given(outputs | st.binary(min_size=300, max_size=600), st.lists(st.integers(0, 600)))
def test_lines_are_the_same_however_they_are_chunked(output, cuts):
    lines, edges = Lines(), [0, *sorted(cuts), 1000]
    chunked = [line for a, b in itertools.pairwise(edges) for line in lines.feed(output[a:b])]
    assert chunked == Lines().feed(output)
    assert len(lines.partial) <= LONGEST_LINE


@given(outputs, st.sampled_from(REQUESTS))
def test_any_output_gives_only_replies_that_the_decoder_takes_whole(output, asked):
    replies = vet(asked, read_answer(Lines().feed(output + b"\r"), 0)[0]).replies
    assert all(reply.payload[0] == asked.service + 0x40 for reply in replies)
    tally = Decoder([]).decode(frames_of(replies, "obd")).tally
    assert not tally.unknown and not +tally.skipped


@settings(max_examples=60)
@given(outputs, st.integers(1, 50))
def test_the_link_recovers_from_any_output(output, chunk):
    bench = Bench({"010C": [output]}, chunk=chunk)
    assert bench.client.connect()
    bench.ask("010C")
    assert {("7E8", *SPEED): [50]} in (bench.ask("010D"), bench.ask("010D"))


def test_a_modem_is_no_adapter():
    assert Bench({"ATI": b"\r\nSIM7600 v1.2\r\n\r\nOK\r\n"}).link.console.identify() is None


def test_an_adapter_that_never_stops_talking_is_given_up():
    bench = Bench()

    def babble(timeout_s):
        bench.clock.time_s += 0.05
        return b"$GPGSV,3,1,11*74\r\n"

    bench.port.read = babble
    with pytest.raises(LinkError, match="stopped answering"):
        bench.client.connect()


@given(st.lists(st.binary(min_size=1, max_size=130), min_size=2, max_size=2), st.data())
def test_interleaved_transfers_come_out_whole(payloads, data):
    options = Options(headers=True, spaces=data.draw(st.booleans()))
    ids = data.draw(st.sampled_from([(0x7E8, 0x7E9), (0x18DAF110, 0x18DAF118)]))
    runs = [options.reply_lines(i, can_frames(p)) for i, p in zip(ids, payloads, strict=True)]
    assert [len(run) for run in runs] == [frame_count(len(payload)) for payload in payloads]
    turns = data.draw(st.permutations([n for n, run in enumerate(runs) for _ in run]))
    answer, on_can = read_answer([runs[turn].pop(0) for turn in turns], 0)
    assert {r.ecu & ~EXTENDED: r.payload for r in answer.replies} == dict(
        zip(ids, payloads, strict=True)
    )
    assert on_can and not answer.troubles


@given(st.lists(st.integers(1, 0xFFFF), max_size=10, unique=True), st.integers(1, 5))
def test_older_buses_come_out_in_the_can_form(codes, protocol):
    payload = bytes([0x43, len(codes)]) + b"".join(code.to_bytes(2) for code in codes)
    lines = [message.hex(" ") for message in legacy_messages(payload, 0x10, protocol)]
    answer, on_can = read_answer(lines, 0)
    assert [(r.ecu, r.payload) for r in answer.replies] == [(EXTENDED | 0x18DAF110, payload)]
    assert not on_can


def test_the_j1850_check_byte_is_the_standard_one():
    assert legacy._j1850_crc(b"123456789") == 0x4B  # the check value of CRC-8/SAE-J1850


@given(st.binary(max_size=8), st.integers(3, 19))
def test_a_monitored_line_that_lost_a_character_is_no_frame(data, lost):
    reader, line = FrameReader(extended=False), f"0B4{len(data)}{data.hex().upper()}"
    assert reader.read(line) == (0xB4, data)
    if lost < len(line):
        assert reader.read(line[:lost] + line[lost + 1 :]) is None


@given(st.text("0123456789ABCDEF", min_size=1, max_size=30), st.booleans())
def test_any_monitored_line_is_a_possible_frame_or_none(text, extended):
    if frame := FrameReader(extended).read(text):
        assert len(frame[1]) <= 8 and (frame[0] & ~EXTENDED) < (2**29 if extended else 2**11)
