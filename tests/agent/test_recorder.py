"""Time, VINs, parking and privacy, on a clock that is moved by hand."""

import pytest

from odolake_agent.clock import Witness
from odolake_wire.agent_config import Obd, Parked
from odolake_wire.frames import EXTENDED, Frame, Frames
from odolake_wire.names import GNSS, GNSS_UNITS, HEALTH
from tests.agent.gateway import Gateway, S
from tests.agent.standin import START_US, FakeSystem, synchronized
from tests.parts import wait_until

YEAR = 365 * 86_400 * S


def test_a_boot_years_in_the_past_then_a_jump_gives_every_frame_its_true_time(tmp_path):
    gateway = Gateway(tmp_path, FakeSystem(wall_offset_us=START_US - 5 * YEAR))
    gateway.run(20, gateway.frame)
    assert gateway.spool.count == 5  # a heartbeat and a batch every 5 s, but not to be sent
    assert gateway.ready() == []
    gateway.system.synchronize()
    gateway.run(20, gateway.frame)
    assert gateway.errors_us() == [0] * 40


def test_a_restart_in_the_same_boot_knows_the_time_and_offsets_stay_pinned(tmp_path):
    first = Gateway(tmp_path)
    first.sink.offer_time(START_US + first.system.now_us, first.system.now_us)
    first.run(5, first.frame)
    first.end()
    second = Gateway(tmp_path, first.system)
    second.run(5, second.frame)
    second.clock.offer(Witness.COLLECTOR, START_US + 3 * S, S)
    second.run(5, second.frame)
    assert second.errors_us() == [0] * 10 + [3 * S] * 5


@pytest.mark.parametrize(("wall_us", "error_us"), [(START_US - 60 * S, -60 * S), (0, 970 * S)])
def test_a_boot_that_never_had_the_time_is_estimated_and_marked(tmp_path, wall_us, error_us):
    first = Gateway(tmp_path, FakeSystem(wall_offset_us=wall_us))
    first.run(10, first.frame)
    first.end()
    second = Gateway(tmp_path, FakeSystem("second", START_US + 1000 * S))
    second.system.synchronize()
    second.run(5, second.frame)
    assert second.errors_us(estimated=True) == [error_us] * 10
    assert second.errors_us() == [0] * 5


def test_which_times_are_trusted(tmp_path):
    gateway = Gateway(tmp_path)
    clock, now_us = gateway.clock, gateway.system.now_us
    for wrong_us in (START_US - 19 * YEAR, START_US + 19 * YEAR):
        gateway.sink.offer_time(wrong_us, now_us)
    assert not clock.offer_reply(START_US, now_us - 21 * S)
    assert clock.trusted is None
    assert clock.offer_reply(START_US + now_us - S, now_us - 2 * S)
    gateway.sink.offer_time(START_US + YEAR, now_us)
    clock.offer(Witness.COLLECTOR, START_US + 30_000, 100_000)
    assert clock.trusted.offset_us == START_US


@pytest.mark.parametrize("vin", ["OLD", "NEW", None])
def test_data_waits_for_the_vin_after_a_start(tmp_path, vin):
    first = Gateway(tmp_path, synchronized(), obd=Obd())
    first.sink.set_vin("OLD")
    first.run(5, lambda: first.frame(1))
    first.end()
    second = Gateway(tmp_path, synchronized("second"), obd=Obd())
    second.run(20, lambda: second.frame(2))
    assert second.vins() == {(1, "OLD")}
    assert second.spool.held(10)
    if vin:
        second.sink.set_vin(vin)
    second.run(5 if vin else 50, lambda: second.frame(3))
    assert second.vins() == {(1, "OLD"), (2, vin), (3, vin)}
    streams = {(entry.stream, batch.vin) for entry, batch in second.ready()}
    assert len(streams) == len(dict(streams))


def test_an_adapter_moved_while_the_agent_runs(tmp_path):
    gateway = Gateway(tmp_path, synchronized(), obd=Obd())
    gateway.sink.set_vin("OLD")
    gateway.run(7, lambda: gateway.frame(1))
    gateway.sink.forget_vin()
    gateway.run(1)
    gateway.run(12, lambda: gateway.frame(2))
    gateway.sink.set_vin("NEW")
    gateway.run(10, lambda: gateway.frame(3))
    assert gateway.vins() == {(1, "OLD"), (2, "NEW"), (3, "NEW")}
    streams = {(entry.stream, batch.vin) for entry, batch in gateway.ready()}
    assert len(streams) == len(dict(streams))


@pytest.mark.parametrize("polled", [True, False])
def test_a_parked_night_is_one_heartbeat_an_hour(tmp_path, polled):
    gateway = Gateway(tmp_path, synchronized())
    gateway.sink.set_parked(polled)
    gateway.run(400, gateway.fix, step_s=20)
    gateway.spool.delete([entry.key for entry, _ in gateway.ready()])
    gateway.run(8 * 3600, gateway.fix, step_s=20)
    assert len(gateway.ready()) == 8
    assert gateway.samples(GNSS) == []
    assert sum(r.value for r in gateway.samples(HEALTH) if r.name.signal == "heartbeats") == 8
    gateway.sink.note_activity()
    gateway.run(5, gateway.fix)
    gateway.recorder.step(flush=True)
    assert len(gateway.samples(GNSS)) == 5 * len(GNSS_UNITS)


def test_health_rows_sum_to_what_was_seen(tmp_path):
    gateway = Gateway(tmp_path, synchronized())
    gateway.run(133, gateway.frame)
    gateway.recorder.step(flush=True)
    seen = [row.value for row in gateway.samples(HEALTH) if row.name.signal == "frames_seen"]
    assert (sum(seen), len(seen)) == (133, 4)


def test_the_shutdown_command_runs_once_parked_long_enough(tmp_path):
    mark = tmp_path / "off; $HOME"
    parked = Parked(shutdown_command=("touch", str(mark)), shutdown_after_minutes=10)
    gateway = Gateway(tmp_path, synchronized(), parked=parked)
    gateway.sink.set_parked(True)
    gateway.run(1200, gateway.sink.note_motion, step_s=30)  # as when it is towed
    gateway.run(660, step_s=30)
    assert not mark.exists()  # it stays on a little for what is not yet sent
    gateway.run(90, step_s=30)
    wait_until(mark.exists)
    assert [row.name.signal for row in gateway.samples(HEALTH)].count("shutdowns") == 1


@pytest.mark.parametrize("location", ["none", "coarse"])
def test_under_none_no_position_enters_the_spool(tmp_path, location):
    withheld = {"withheld_ids": (0x123,), "withheld_pgns": (0xFF10, 0xEF00)}
    gateway = Gateway(tmp_path, synchronized(), location=location, **withheld)
    traffic = [
        (0x123, "01", False),
        (EXTENDED | 0x123, "01", True),
        (EXTENDED | 0x0CFF1027, "01", False),
        (EXTENDED | 0x18EF2A27, "01", False),
        (EXTENDED | 0x18FEF31C, "01", False),
        (EXTENDED | 0x1CEBFF27, "0201020304050607", False),  # of a transfer never announced
        (EXTENDED | 0x1CECFF27, "20090002FFCAFE00", True),
        (EXTENDED | 0x1CEBFF27, "0101020304050607", True),
        (EXTENDED | 0x1CECFF27, "20090002FF10FF00", False),
        (EXTENDED | 0x1CEBFF27, "0111121314151617", False),
    ]
    rows = [Frame(gateway.system.now_us, "can0", i, bytes.fromhex(data)) for i, data, _ in traffic]
    for row in rows:
        gateway.sink.add_frames(Frames.of([row]))
    gateway.fix()
    gateway.run(5)
    spooled = [
        row for _, batch in gateway.ready() for row in batch.frames.shifted(-START_US).rows()
    ]
    kept = [
        row for row, (*_, safe) in zip(rows, traffic, strict=True) if safe or location != "none"
    ]
    assert sorted(spooled) == sorted(kept)
    signals = {"Speed", "Satellites", "HDOP"} if location == "none" else set(GNSS_UNITS)
    assert {row.name.signal for row in gateway.samples(GNSS)} == signals
