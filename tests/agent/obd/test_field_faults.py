"""Faults that other OBD-II software has in the field, each with its right result."""

import itertools

import pytest

from odolake_agent.obd.exchange import Request, Service
from odolake_agent.obd.scan import scans
from odolake_sim.obd.ecu import Ecu
from odolake_sim.obd.faults import Fault
from odolake_wire.errors import OdolakeError
from odolake_wire.obd_config import Obd
from tests.agent.obd.bench import CRUISING, SPEED, Bench, car, times_s, values

ENGINE_SPEED = ("7E8", *SPEED)


def test_a_refusal_is_no_value():
    bench = Bench({"010D": "7E8 03 7F 01 12"})
    assert bench.ask("010D") == {}
    assert bench.counts == {"obd_refused": 1}


def test_a_refusal_is_no_support_bitmap():
    bench = Bench({"0100": "SEARCHING... | 83 F1 10 7F 01 11 15"})
    assert not bench.client.connect()
    assert bench.client.supported == {}
    with pytest.raises(OdolakeError, match="service 01 as unsupported"):
        next(scans(bench.link, bench.clock))


def test_response_pending_is_waited_out():
    bench = Bench({"010D": "7E8 03 7F 01 78 | 7E8 03 41 0D 32"})
    assert bench.ask("010D") == {ENGINE_SPEED: [50]}
    assert not bench.counts


def test_response_pending_that_uses_up_the_count_is_asked_again_without_one():
    bench = Bench()
    write = bench.port.write

    def pending_first(data):
        counted = data.startswith(b"010D1")
        bench.port.script["010D"] = "7E8 03 7F 01 78" + ("" if counted else " | 7E8 03 41 0D 32")
        write(data)

    bench.port.write = pending_first
    bench.elm.faults = {Fault.FIRST_PID_ONLY}
    speeds = values(bench.record(12).frames)[ENGINE_SPEED]
    assert len(speeds) > 25 and set(speeds) == {50}
    assert bench.port.written.count("010D1") <= 4


@pytest.mark.parametrize(
    ("asked", "reply", "counter"),
    [
        ("010D", "7E8 04 41 0C 1A F8", "obd_stray"),  # to another request
        ("010D", "7E8 06 41 0D 32 0C 1A F8", "obd_malformed"),  # with a PID that was not asked for
        ("010D", "7E0 03 41 0D 32", "obd_stray"),  # from no ECU
        ("0105", "7E8 03 41 05", "obd_malformed"),  # short
        ("010C", "7E8 03 41 0C 1A", "obd_malformed"),  # too short for its PID
        ("010D", "7E8 04 41 0D 32 00", "obd_malformed"),  # too long for it
        ("010C", "7E8 04 41 0C F8 00 00 00", "obd_malformed"),  # a byte lost before its padding
        ("010D", "48 6B 10 41 0D 32 44", "obd_malformed"),  # the check byte is 43
        ("010D", "7E8 03 41 0D 32 <DATA ERROR", "obd_bus_error"),
        ("010C0D0511", "7E8 10 0A 41 0C 1A F8 0D 32", "obd_malformed"),  # no second frame
        ("010C0D0511", "7E8 10 0A 41 0C 1A F8 0D 32 | 7E8 22 05 82 11 20", "obd_malformed"),
    ],
)
def test_a_reply_that_does_not_fit_gives_nothing(asked, reply, counter):
    bench = Bench({asked: reply})
    assert bench.ask(asked) == {}
    assert bench.counts == {counter: 1}


def test_a_repeated_reply_is_one_sample():
    assert Bench({"010D": "7E8 03 41 0D 28 | 7E8 03 41 0D 28"}).ask("010D") == {ENGINE_SPEED: [40]}


def test_each_ecu_keeps_its_own_value():
    both = Bench({"010D": "7E8 03 41 0D 7F | 7E9 03 41 0D 80"}).ask("010D")
    assert both == {ENGINE_SPEED: [127], ("7E9", *SPEED): [128]}
    assert Bench({"010D": "7E9 03 41 0D 80"}).ask("010D") == {("7E9", *SPEED): [128]}


def test_29_bit_codes_among_stray_frames():
    reply = "18 DA F1 11 03 41 0D 00 | 18 DA F1 28 02 47 00 | 18 DA F1 11 06 47 02 01 71 04 20"
    assert Bench({"07": reply}).ask("07") == {
        ("18DAF111", "OBD_DTC_PENDING", "Count"): [2],
        ("18DAF111", "OBD_DTC_PENDING", "P0171"): [1],
        ("18DAF111", "OBD_DTC_PENDING", "P0420"): [1],
        ("18DAF128", "OBD_DTC_PENDING", "Count"): [0],
    }


def test_k_line_codes_have_no_count_byte():
    assert Bench({"07": "48 6B 10 47 01 33 00 00 00 00 3E"}).ask("07") == {
        ("18DAF110", "OBD_DTC_PENDING", "Count"): [1],
        ("18DAF110", "OBD_DTC_PENDING", "P0133"): [1],
    }


@pytest.mark.parametrize(
    "reply",
    ["CAN ERROR", "NO DATA", "7E8 04 43 02 01 71", "48 6B 10 43 01 33 01 34 01 35 A5 | DATA ERROR"],
)
def test_an_error_is_not_no_codes(reply):
    # Only a Count row closes a fault, so there must be none.
    assert Bench({"03": reply}).ask("03") == {}
    bench = Bench({"03": reply})
    assert next(scans(bench.link, bench.clock)).codes_unread == ["stored"]


def test_a_freeze_frame_has_a_frame_byte():
    found = Bench({"020C00": "7E8 05 42 0C 00 1A F8"}).ask("020C00")
    assert found == {("7E8", "OBD_FREEZE_FRAME", "EngineSpeed"): [1726]}


def test_a_signed_pid():
    assert list(Bench({"0154": "7E8 04 41 54 FC 25"}).ask("0154").values()) == [[-987]]


@pytest.mark.parametrize("protocol", [1, 3, 5, 6, 7])
@pytest.mark.parametrize("vin", ["1SMLT0DLK00012340", "01SMLTDLK00012300"])
def test_a_vin_keeps_all_17_characters(protocol, vin):
    assert Bench(elm=car(ecus=[Ecu(vin=vin)], protocol=protocol)).client.read_vin() == vin


def test_a_k_line_vin_is_five_lines_with_leading_nuls():
    parts = [
        "01 00 00 00 31",
        "02 44 34 47 50",
        "03 30 30 52 35",
        "04 35 42 31 32",
        "05 33 34 35 30",
    ]
    messages = [bytes.fromhex(f"48 6B 10 49 02 {part}") for part in parts]
    lines = [(message + bytes([sum(message) % 256])).hex(" ") for message in messages]
    assert Bench({"0902": " | ".join(lines)}).client.read_vin() == "1D4GP00R55B123450"
    assert Bench({"0902": " | ".join(lines[:4])}).client.read_vin() is None


@pytest.mark.parametrize("vin", ["0" * 17, "\0" * 17, "SHORT"])
def test_a_blank_vin_is_none(vin):
    assert Bench(elm=car(ecus=[Ecu(vin=vin)])).client.read_vin() is None


@pytest.mark.parametrize(
    "reply",
    ["BUS INIT: ERROR", "BUS INIT: ...OK", "OK", "7E8 02 41 00", b"\xfc\r\rELM327 v1.5\r\r>"],
)
def test_a_failed_start_is_not_connected(reply):
    bench = Bench({"0100": [reply]})
    assert not bench.client.connect()
    assert bench.client.connect()


@pytest.mark.parametrize("chunk", [1, 2, 3, 7, 4096])
@pytest.mark.parametrize(
    "script",
    [
        {"ATZ": b"\xfc\r\rELM327 v1.5\r\r>"},
        {"ATE0": [b"ATE0\rOK" + b"\r>OK\r\r>"]},
        {"ATH1": [b"\r>"]},
        {"ATL0": ["OK | >OK | >OK"]},
    ],
)
def test_a_prompt_out_of_step(script, chunk):
    bench = Bench({key: reply[:] for key, reply in script.items()}, chunk=chunk)
    assert bench.client.connect() or bench.client.connect()
    assert bench.ask("010D") == {ENGINE_SPEED: [50]}
    assert bench.ask("0105") == {("7E8", "OBD_05", "CoolantTemperature"): [90]}


def test_a_reply_one_command_late():
    bench = Bench({"010C": [b""], "010D": ["7E8 04 41 0C 1A F8 | >7E8 03 41 0D 32"]}, chunk=1)
    assert bench.client.connect()
    assert bench.ask("010C") == {}
    assert bench.ask("010D") == {}
    assert bench.counts == {"obd_timeout": 1, "obd_stray": 1}
    assert bench.ask("0105") == {("7E8", "OBD_05", "CoolantTemperature"): [90]}


@pytest.mark.parametrize("protocol", [5, 6])
@pytest.mark.parametrize(
    ("error", "counter"),
    [
        ("STOPPED", "obd_adapter_error"),
        ("BUFFER FULL", "obd_adapter_error"),
        ("ERR93", "obd_adapter_reset"),
        ("LV RESET", "obd_adapter_reset"),
        ("7E8 03 41 0D FF <DATA ERROR", "obd_bus_error"),
        ("CAN ERROR", "obd_bus_error"),
    ],
)
def test_an_adapter_error_while_driving(error, counter, protocol):
    mishaps = [error]

    def state(time_s):
        if time_s > 4 and mishaps:
            elm.fail_next(mishaps.pop())
        return CRUISING

    elm = car(state, protocol=protocol)
    recording = Bench(elm=elm).record(9)
    assert recording.counts[counter] == 1
    assert [set(v) for key, v in values(recording.frames).items() if key[1:] == SPEED] == [{50}]
    times = [time_s for time_s in times_s(recording.frames) if time_s > 3]
    assert max(b - a for a, b in itertools.pairwise([*times, 9])) < 2


@pytest.mark.parametrize("faults", [[fault] for fault in Fault] + [list(Fault)], ids="+".join)
def test_a_clone_gives_the_same_values(faults):
    def distinct(elm):
        found = values(Bench(elm=elm).record(25).frames)
        return {key: set(each) for key, each in found.items() if key[1] != "OBD_1F"}

    expected = distinct(car())
    assert len(expected) > 30
    assert distinct(car(faults=faults)) == expected


@pytest.mark.parametrize(
    ("fault", "longest"),
    [(None, 15), (Fault.COUNT_UNKNOWN, 14), (Fault.SHORT_REQUESTS, 9), (Fault.FIRST_PID_ONLY, 5)],
)
def test_a_clone_keeps_the_features_that_it_has(fault, longest):
    bench = Bench(elm=car(faults=[fault]))
    recording = bench.record(8, Obd(every_s={f"{pid:02X}": 0 for pid in range(1, 0x12)}))
    assert max(map(len, bench.port.written[-30:])) == longest
    assert sum(recording.counts.values()) <= 5  # those of the probing alone


def test_ok_to_monitoring_and_no_frames_falls_back_to_polling():
    recording = Bench(elm=car(faults=[Fault.NO_MONITOR])).record(6, Obd(mode="monitor"))
    assert recording.counts["obd_monitor_unsupported"] == 1
    assert set(values(recording.frames)[ENGINE_SPEED]) == {50}


def test_six_pids_at_most_in_a_request():
    elm = car()
    recording = Bench(elm=elm).record(5, Obd(every_s={f"{pid:02X}": 0 for pid in range(1, 0x60)}))
    assert max(len(sent.payload) for sent in elm.bus.transmissions) == 1 + 6
    assert not recording.counts["obd_refused"]
    with pytest.raises(ValueError, match="at most 6"):
        Request(Service.LIVE, bytes(range(1, 8)))


# The row on polling a parked car is test_parking.py.
