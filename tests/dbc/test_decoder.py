import math
import random
import struct
import subprocess
import sys
from dataclasses import replace

import cantools
import numpy as np
import pytest

from odolake_dbc.decoder import Decoder
from odolake_dbc.layout import BusDatabase
from odolake_dbc.load import load_dbc
from odolake_dbc.series import Tally, series_of_samples
from odolake_wire.frames import CONTEXT, FD, REMOTE, Frame, Frames
from odolake_wire.samples import Name, Sample, Samples
from tests.dbc.decoding import HEADER, by_signal, dbc, decode, frames_of, values

TWO = """
BO_ 291 Plain: 8 X
 SG_ Early : 0|16@1+ (1,0) [0|0] "" X
 SG_ Late : 48|16@1+ (1,0) [0|0] "" X
"""


def one_signal(layout, can_id=291, name="Plain"):
    return f'BO_ {can_id} {name}: 8 X\n SG_ Value : {layout} [0|0] "" X\n'


def random_dbc(rng):
    """Signals may overlap and lie anywhere. Multiplexers are small, so every branch is met."""
    size = rng.choice([1, 3, 8, 8, 12, 64])
    extended_mux = rng.random() < 0.5
    lines, after, muxes = [f"BO_ 291 Random: {size} X"], [], []
    mux_count = rng.randint(2, 3) if extended_mux else rng.randint(0, 1)
    for number in range(mux_count + 8):
        name, is_mux = f"S{number}", number < mux_count
        floating = not is_mux and size >= 8 and rng.random() < 0.2
        length = 2 if is_mux else rng.randint(1, min(64, 8 * size))
        length = rng.choice([32, 64]) if floating else length
        first, big = rng.randint(0, 8 * size - length), rng.random() < 0.5
        sign = "+" if is_mux else rng.choice("+-")
        scale, offset = rng.choice([(1, 0), (0.1, 0), (-2.5, 40), (3, -7), (1, 0.5)])
        tag = ""
        if muxes and rng.random() < 0.7:
            low = rng.randrange(4)
            tag = f"m{low}"
            if extended_mux:
                high = rng.randint(low, 3)
                after.append(f"SG_MUL_VAL_ 291 {name} {rng.choice(muxes)} {low}-{high};")
        if is_mux:
            tag, scale, offset = f"{tag}M", 1, 0
            muxes.append(name)
            after.insert(0, f'VAL_ 291 {name} 0 "a" 1 "b" 2 "c" 3 "d" ;')
        if floating:
            after.append(f"SIG_VALTYPE_ 291 {name} : {length // 32};")
        place = f"{first ^ 7 if big else first}|{length}@{int(not big)}{sign}"
        lines.append(f' SG_ {name} {tag} : {place} ({scale},{offset}) [0|0] "" X')
    return size, "\n".join(lines + after) + "\n"


def cantools_values(message, data):
    """cantools' bit unpacking refuses overlapping signals, so it reads them one at a time."""
    found = {}
    for signal in message.signals:  # a multiplexer comes before its signals
        mux = signal.multiplexer_signal
        if mux and (mux not in found or found[mux][0] not in signal.multiplexer_ids):
            continue
        arguments = {"decode_choices": False, "allow_truncated": True}
        raw = signal.alone.decode(data, scaling=False, **arguments)
        if raw:
            found[signal.name] = raw["Alone"], signal.alone.decode(data, **arguments)["Alone"]
    return found


@pytest.mark.parametrize("seed", range(80))
def test_random_layouts_and_payloads_equal_cantools(seed):
    rng = random.Random(seed)
    size, text = random_dbc(rng)
    (message,) = cantools.database.load_string(
        HEADER + text, "dbc", strict=False, sort_signals=None
    ).messages
    for signal in message.signals:
        layout = signal.start, signal.length, signal.byte_order, signal.is_signed
        alone = cantools.database.Signal("Alone", *layout, conversion=signal.conversion)
        signal.alone = cantools.database.Message(1, "Alone", size, [alone])
    payloads = [
        bytes(rng.choice(alphabet) for _ in range(rng.choice([size, size, rng.randint(0, size)])))
        for alphabet in [range(256), (0, 0, 0, 0, 1), (255, 255, 255, 254)] * 10
    ]
    expected, too_wide = {}, 0
    for time_us, data in enumerate(payloads):
        for name, (raw, value) in cantools_values(message, data).items():
            if isinstance(raw, int) and max(abs(raw), isinstance(value, int) * abs(value)) > 2**53:
                too_wide += 1
            elif math.isfinite(value):
                expected.setdefault(name, []).append((time_us, value))

    frames = Frames.of(Frame(at, "can0", 291, data) for at, data in enumerate(payloads))
    decoded = Decoder([dbc(text)]).decode(frames)
    found = {
        series.signal: list(zip(series.time_us.tolist(), series.value.tolist(), strict=True))
        for series in decoded.series
    }
    assert found == expected
    assert decoded.tally.too_wide.total() == too_wide


@pytest.mark.parametrize(
    "name",
    [
        "multiplex",
        "multiplex_2",
        "issue_184_extended_mux_cascaded",
        "issue_184_extended_mux_independent_multiplexors",
        "issue_184_extended_mux_multiple_values",
    ],
)
def test_multiplexed_messages_equal_cantools_whole_decode(recordings, name):
    path = recordings / "dbc/cantools" / f"{name}.dbc"
    rng, checked = random.Random(name), 0
    ours = load_dbc(path)
    for theirs, message in zip(
        cantools.database.load_file(path).messages, ours.messages, strict=True
    ):
        plain = replace(ours, messages=(replace(message, can_id=1, j1939=False),))
        decoder = Decoder([BusDatabase(None, plain)])
        for _ in range(150):
            data = bytes(
                rng.choice([0, 1, 2, 32, rng.randrange(256)]) for _ in range(theirs.length)
            )
            try:
                expected = theirs.decode(data, decode_choices=False)
            except cantools.database.DecodeError:
                continue
            found = by_signal(decoder.decode(frames_of(f"001#{data.hex()}")))
            assert found == {signal: [value] for signal, value in expected.items()}
            checked += 1
    assert checked > 5


def test_a_value_too_wide_for_a_double_is_counted_and_never_rounded():
    lines = [f"123#{struct.pack('<Q', raw).hex()}" for raw in (2**53, 2**53 + 1, 2**64 - 1, 7)]
    decoded = decode(*lines, dbcs=[dbc(one_signal("0|64@1+ (1,0)"))])
    assert by_signal(decoded) == {"Value": [2**53, 7]}
    assert decoded.tally.too_wide == {"Plain.Value": 2}


def test_a_short_frame_gives_the_signals_that_fit_and_counts_the_rest():
    decoded = decode("123#0201", dbcs=[dbc(TWO)])
    assert values(decoded) == {"can0 Plain.Early": [258]}
    assert decoded.tally.skipped == {"short_frame": 1}


def test_an_unknown_multiplexer_value_gives_the_common_signals_and_is_counted():
    text = TWO.replace("Early :", "Early M :") + ' SG_ Page m1 : 16|8@1+ (1,0) [0|0] "" X\n'
    decoded = decode("123#0100050000000900", "123#0200060000000800", dbcs=[dbc(text)])
    assert by_signal(decoded) == {"Early": [1, 2], "Late": [9, 8], "Page": [5]}
    assert decoded.tally.skipped == {"unknown_multiplexer": 1}


def test_one_number_standard_and_extended_is_two_messages():
    text = one_signal("0|8@1+ (1,0)") + one_signal("0|8@1+ (1,0)", 0x80000123, "Long")
    decoded = decode("123#01", "00000123#02", dbcs=[dbc(text)])
    assert values(decoded) == {"can0 Plain.Value": [1], "can0 Long.Value": [2]}


def test_unknown_ids_are_counted_and_remote_and_context_frames_are_not_data():
    rows = [Frame(0, "can0", 0x123, bytes(8), flags) for flags in (REMOTE, CONTEXT, FD)]
    rows += [Frame(0, "can1", 0x124, b"", flags) for flags in (0, 0, CONTEXT)]
    decoded = Decoder([dbc(TWO)]).decode(Frames.of(rows))
    assert by_signal(decoded) == {"Early": [0], "Late": [0]}
    assert decoded.tally == Tally(frames=3, unknown={("can1", 0x124): 2})


def test_a_dbc_for_the_bus_wins_over_one_for_all_and_a_later_over_an_earlier():
    dbcs = [dbc(one_signal(f"0|8@1+ ({n},0)"), bus) for n, bus in ((2, "b"), (3, None), (4, None))]
    frames = Frames.of(Frame(0, bus, 0x123, b"\1") for bus in "abc")
    found = values(Decoder(dbcs).decode(frames))
    assert found == {"a Plain.Value": [4], "b Plain.Value": [2], "c Plain.Value": [4]}


def test_two_ids_under_one_name_give_one_series_by_origin():
    dbcs = [dbc(one_signal("0|8@1+ (1,0)", can_id)) for can_id in (1, 2)]
    frames = frames_of("002#01", "001#02", "002#03", "001#04")
    (series,) = Decoder(dbcs).decode(frames, np.array([0, 0, 1, 1], np.int32)).series
    assert (series.value.tolist(), series.origin.tolist()) == ([1, 2, 3, 4], [0, 0, 1, 1])


def test_no_frames_give_nothing():
    decoded = Decoder([dbc(TWO)]).decode(Frames.of())
    assert (decoded.series, decoded.tally) == ([], Tally())


def test_samples_become_series_without_what_is_not_a_number():
    a, b = Name("s", "m", "a"), Name("s", "m", "b")
    rows = [Sample(1, a, 1.0), Sample(2, b, math.nan), Sample(3, a, math.inf), Sample(4, a, 2.0)]
    (series,) = series_of_samples(Samples.of(rows))
    assert (series.signal, series.time_us.tolist(), series.value.tolist()) == ("a", [1, 4], [1, 2])


def test_plain_traffic_and_context_import_neither_cantools_nor_python_obd():
    script = """
import sys
from odolake_dbc.context import unfinished
from odolake_dbc.decoder import Decoder
from odolake_wire.frames import Frame, Frames
Decoder([]).decode(Frames.of(Frame(0, "can0", can_id, bytes(8)) for can_id in (1, 0x97F00010)))
assert len(unfinished(Frames.of([Frame(0, "can0", 0x7E8, bytes.fromhex("1009410D320C1AF8"))]))) == 1
assert not {"cantools", "obd"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
