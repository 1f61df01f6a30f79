from dataclasses import replace

import pytest

from odolake_agent.obd.exchange import Request
from odolake_agent.obd.report import report
from odolake_agent.obd.scan import scans
from odolake_agent.obd.schedule import Schedule
from odolake_dbc.obd.codes import codes_of
from odolake_sim.obd.ecu import PARKED, VIN, Ecu, gearbox
from odolake_sim.obd.simulated_time import record
from odolake_wire.errors import OdolakeError
from odolake_wire.frames import EXTENDED
from odolake_wire.obd_config import MakerRequest, Obd
from odolake_wire.settings import convert_settings
from tests.agent.obd.bench import CRUISING, SPEED, Bench, car, sent_s, times_s, values

FAULTY = replace(
    CRUISING,
    codes=("P0171", "P0420", "U0100", "C1234"),
    pending_codes=("P0133",),
    permanent_codes=("P0420",),
)


@pytest.mark.parametrize("protocol", range(1, 10))
def test_every_protocol_gives_values_codes_and_the_vin(protocol):
    elm = car(ecus=[Ecu(lambda _: FAULTY), gearbox(lambda _: FAULTY)], protocol=protocol)
    recording = record(elm, 14)
    engine, second = ("7E8", "7E9") if protocol in (6, 8) else ("18DAF110", "18DAF118")
    found = {key: set(each) for key, each in values(recording.frames).items()}
    assert found[engine, *SPEED] == found[second, *SPEED] == {50}
    assert found[engine, "OBD_0C", "EngineSpeed"] == {1726}
    assert found[engine, "OBD_05", "CoolantTemperature"] == {90}
    assert [*found[engine, "OBD_A6", "Odometer"]] == pytest.approx([48_210.5])
    assert found[engine, "OBD_FREEZE_FRAME", "EngineSpeed"] == {1726}
    assert {key[1:] for key in found if key[2][1:].isdigit()} == {
        *(("OBD_DTC_STORED", code) for code in FAULTY.codes),
        ("OBD_DTC_PENDING", "P0133"),
        ("OBD_DTC_PERMANENT", "P0420"),
        ("OBD_FREEZE_FRAME", "P0171"),
    }
    assert found[second, "OBD_DTC_STORED", "Count"] == {0}
    assert [vin for _, vin in recording.vins] == [VIN]
    assert not any(VIN[4:8].encode() in row.data for row in recording.frames.rows())
    assert not any(b"\x49\x02" in row.data[:4] for row in recording.frames.rows())
    assert {sent.payload[0] for sent in elm.bus.transmissions} == {1, 2, 3, 7, 9, 0x0A}


def test_no_other_service_can_be_sent():
    for service in set(range(256)) - {0x01, 0x02, 0x03, 0x07, 0x09, 0x0A, 0x22}:
        with pytest.raises(ValueError, match="only reads"):
            Request(service)


def test_no_request_is_written_while_the_adapter_is_busy():
    bench = Bench({"010C": [b"7E8 04 41 0C"]})  # and no prompt
    bench.ask("010C")
    bench.ask("0110")
    assert bench.port.written[-3:] == ["010C", "ATI", "0110"]


def test_each_pid_has_its_own_rate():
    recording = record(car(), 22, Obd(pids=(0x05,), every_s={"0D": 0.1, "11": 2}))
    late = recording.frames.take(recording.frames.time_us > 2e6)
    counts = {key[1]: len(each) for key, each in values(late).items() if "DTC" not in key[1]}
    expected = {"OBD_0D": 200, "OBD_11": 10, "OBD_05": 4, "OBD_0C": 4, "OBD_1F": 4}
    assert counts == pytest.approx(expected, rel=0.1, abs=1)


def test_a_scan_reads_as_a_report_and_follows_the_vehicle_until_it_is_off():
    def state(time_s):
        return PARKED if time_s > 30 else FAULTY if time_s < 10 else replace(CRUISING, codes=())

    bench, pages = Bench(elm=car(state)), []
    with pytest.raises(OdolakeError, match="stopped answering"):
        for scan in scans(bench.link, bench.clock):
            pages.append([" ".join(line.split()) for line in report(scan).splitlines()])
    assert {
        f"VIN {VIN}",
        "Protocol ISO 15765-4 CAN, 11-bit, 500 kbit/s",
        "P0171 stored 7E8 System Too Lean",
        "Freeze frame of P0171",
        "7E8 Evaporative not complete",
        "0C 7E8 EngineSpeed 1726 rpm",
    } <= set(pages[0])
    assert "none" in pages[-1] and "Freeze frame of P0171" not in pages[-1]


def test_a_new_code_is_seen_with_its_freeze_frame_and_so_is_its_end():
    def state(time_s):
        return CRUISING if 30 < time_s < 150 else replace(CRUISING, codes=())

    found = values(record(car(state), 190, Obd(pids=(0x05,))).frames)
    assert found["7E8", "OBD_DTC_STORED", "Count"] == [0, 1, 1, 0]
    assert found["7E8", "OBD_FREEZE_FRAME", "VehicleSpeed"] == [50]


def test_a_pid_that_is_listed_but_never_answered_is_given_up():
    class Boastful(Ecu):
        def answer(self, request, time_s):
            kept = request[:1] + request[1:].replace(b"\x11", b"")
            return super().answer(kept, time_s) if len(kept) > 1 or request[0] != 1 else None

    elm = car(ecus=[Boastful(lambda _: CRUISING)])
    recording = record(elm, 20)
    assert not any(0x11 in sent.payload for sent in elm.bus.transmissions if sent.time_s > 8)
    assert len([time_s for time_s in times_s(recording.frames) if time_s > 10]) >= 38


def test_a_pid_with_two_lengths_is_asked_alone_if_it_has_the_rare_one():
    class FourBanks(Ecu):
        def answer(self, request, time_s):
            if request == b"\x01\x00":
                return bytes.fromhex("4100 04180000")
            data = {0x06: b"\x80\x0d", 0x0C: b"\x1a\xf8", 0x0D: b"\x32"}
            parts = b"".join(bytes([pid]) + data[pid] for pid in request[1:] if pid in data)
            return b"\x41" + parts if request[0] == 1 else None

    elm = car(ecus=[FourBanks()])
    found = values(record(elm, 15).frames)
    assert {s.payload for s in elm.bus.transmissions if 6 in s.payload} == {b"\x01\x06"}
    assert set(found["7E8", *SPEED]) == {50}
    assert len([key for key in found if key[1] == "OBD_06"]) == 2


def test_an_ecu_that_starts_late_is_found():
    late = gearbox(lambda time_s: CRUISING if time_s > 20 else PARKED)
    settings = Obd(pids=(0x0D,), every_s={"0D": 2})
    assert ("7E9", *SPEED) in values(record(car(ecus=[Ecu(), late]), 310, settings).frames)


def test_another_car_is_another_vin():
    ecu = Ecu()

    def state(time_s):
        ecu.vin = VIN if time_s < 50 else "2SMLT0DLK00099999"
        return PARKED if 5 < time_s < 100 else CRUISING

    ecu.state = state
    assert [vin for _, vin in record(car(ecus=[ecu]), 110).vins] == [VIN, "2SMLT0DLK00099999"]


@pytest.mark.parametrize(
    ("protocol", "wanted", "reply_id"),
    [
        (6, MakerRequest(ecu=0x7E4, did=0x0101, every_s=1), 0x7EC),
        (6, MakerRequest(ecu=0x79B, did=0x0101, every_s=1, reply=0x7BB), 0x7BB),
        (7, MakerRequest(ecu=0x18DA40F1, did=0x0101, every_s=1), EXTENDED | 0x18DAF140),
    ],
)
def test_a_makers_value_is_polled_between_the_standard_ones(protocol, wanted, reply_id):
    dids = {0x0101: lambda _: bytes(range(20)), 0xF190: lambda _: VIN.encode()}
    dids[0x0102] = lambda _: b"id:" + VIN.encode()
    battery = Ecu(
        request_id=wanted.ecu, reply_id=reply_id, address=0x40, pids=frozenset(), dids=dids
    )
    others = [MakerRequest(ecu=wanted.ecu, did=d, reply=wanted.reply) for d in (0xF190, 0x0102)]
    elm = car(ecus=[Ecu(lambda _: CRUISING), battery], protocol=protocol)
    recording = record(elm, 10, Obd(requests=(wanted, *others)))
    theirs = [row.data for row in recording.frames.rows() if row.can_id == reply_id]
    assert len(theirs) >= 7 * 4
    payload = b"\x10\x17\x62\x01\x01" + bytes(range(20))
    assert set(theirs) == {
        payload[:8],
        b"\x21" + payload[8:15],
        b"\x22" + payload[15:22],
        b"\x23" + payload[22:],
    }
    assert len(times_s(recording.frames)) > 25


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"requests": [{"ecu": 0x2E4, "did": 1}]}, "not a usual id for diagnostic requests"),
        ({"monitor_ids": [0xB4]}, 'needs `mode = "monitor"`'),
        ({"mode": "monitor", "protocol": 3}, "only CAN can be monitored"),
        ({"every_s": {"speed": 1}}, "every_s"),
        ({"prot": "auto"}, "did you mean `port`"),
    ],
)
def test_bad_settings_are_explained(table, message):
    with pytest.raises(OdolakeError, match=message):
        convert_settings(table, Obd, "agent.toml")


def test_the_simulator_and_the_decoder_agree_on_codes():
    assert codes_of(Ecu(lambda _: FAULTY).answer(b"\x03", 0)) == list(FAULTY.codes)


@pytest.mark.parametrize(("protocol", "base"), [(6, 0x0B0), (8, 0x0B0), (9, 0x18FEF100)])
def test_monitoring_finds_the_bus_filters_it_and_transmits_nothing(protocol, base):
    def traffic(time_s):
        return [(base + n, bytes([round(time_s * 10) % 256]) * n) for n in range(1, 9)]

    elm = car(protocol=protocol, traffic=traffic)
    recording = record(elm, 20, Obd(mode="monitor", monitor_ids=(base + 1, base + 7)))
    rows = recording.frames.rows()
    flag = EXTENDED if protocol == 9 else 0
    assert {(row.can_id, len(row.data)) for row in rows} == {(flag | base + n, n) for n in (1, 7)}
    counters = [row.data[0] for row in rows if len(row.data) == 7]
    assert len(counters) > 100 and counters == list(range(counters[0], counters[-1] + 1))
    assert sent_s(elm) == []


def test_monitoring_goes_on_after_a_full_buffer_and_reports_a_silent_bus_as_parked():
    def traffic(time_s):
        return [(0x100 + n, bytes([n]) * 8) for n in range(60)] if time_s < 4 else []

    recording = record(car(traffic=traffic), 45, Obd(mode="monitor"))
    assert recording.counts["obd_adapter_error"] > 3
    assert recording.frames.time_us[-1] > 3.7e6
    assert all(row.data == bytes([row.can_id - 0x100]) * 8 for row in recording.frames.rows())
    assert [parked for _, parked in recording.parked] == [False, True]


def test_values_read_flat_out_do_not_starve_the_trouble_codes():
    schedule = Schedule()
    schedule.update([*((pid, 0) for pid in range(12)), ("codes", 60)], 0)
    steps_s = [step * 0.017 for step in range(20_000)]
    read_s = [now_s for now_s in steps_s if schedule.take(now_s, 1, lambda _: False) == ["codes"]]
    assert read_s[0] < 2 and len(read_s) >= 3
