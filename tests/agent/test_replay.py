import json
import random

import pytest
from click.testing import CliRunner
from paho.mqtt.client import Client

from odolake_agent.cli import main
from odolake_agent.counters import Counters
from odolake_agent.packer import Packer
from odolake_agent.replay import Recording, entries_of
from odolake_agent.spool.place import locked, spool_path
from odolake_agent.spool.spool import Spool as SpoolFile
from odolake_agent.uplink import window
from odolake_agent.uplink.uplink import Uplink
from odolake_wire.agent_config import Spool
from odolake_wire.batch import Batch
from odolake_wire.codec import unpack
from odolake_wire.errors import OdolakeError
from odolake_wire.frames import CONTEXT, FD, Frame, Frames
from odolake_wire.messages import Acknowledgement, Receipt, Verdict
from odolake_wire.seal import Kind
from tests.agent.replays import STREAM, rows_of, run
from tests.agent.standin import START_US, agent_config, running, write_config
from tests.parts import wait_until


@pytest.fixture(autouse=True)
def quick_resends(monkeypatch):
    monkeypatch.setattr(window, "FIRST_RESEND_S", 0.1)


def test_batches_do_not_depend_on_how_the_file_is_read():
    rng = random.Random(1)
    steps = [rng.choice([0, 10, 300_000, -200_000, -(10**7)]) for _ in range(300)]
    rows = [Frame(START_US + sum(steps[:n]), "can0", n, b"x") for n in range(300)]
    cuts = []
    for size in (1, 7, 300):
        chunks = [Frames.of(rows[at : at + size]) for at in range(0, 300, size)]
        cuts.append(list(entries_of(Recording("", STREAM, chunks), agent_config())))
    assert cuts[0] == cuts[1] == cuts[2]
    assert [each.sequence for each in cuts[0]] == list(range(len(cuts[0])))
    assert [row for each in cuts[0] for row in unpack(each.packed).frames.rows()] == rows


def test_a_batch_past_the_limit_is_split():
    rng = random.Random(2)
    rows = [Frame(n, "can0", 1, rng.randbytes(64), FD) for n in range(5000)]
    entries = list(Packer().entries(Batch(Frames.of(rows))))
    assert len(entries) > 2
    assert [row for each in entries for row in unpack(each.packed).frames.rows()] == rows


def test_a_batch_repeats_the_transfer_that_was_open_at_its_start():
    first = Frame(START_US + 4_999_000, "can0", 0x7E8, bytes.fromhex("100A430401330171"))
    rest = Frame(START_US + 5_001_000, "can0", 0x7E8, bytes.fromhex("2104200300AAAAAA"))
    chunk = Frames.of([*rows_of(1), first, rest])
    _, second = entries_of(Recording("", STREAM, [chunk]), agent_config())
    assert unpack(second.packed).frames.rows() == [first._replace(flags=CONTEXT), rest]
    assert second.rows == 1


def test_dropped_and_deferred_batches_are_sent_again_and_the_cap_loses_none(tmp_path, collector):
    rng = random.Random(3)
    collector.judge = lambda _: rng.choice([None, Verdict.LATER, *[Verdict.STORED] * 18])
    run(tmp_path, collector.port, rows_of(60), spool=Spool(max_mb=0.002))
    assert collector.frames() == rows_of(60)
    assert len(collector.deliveries) > 60


def test_a_backlog_stays_within_the_window_and_outlives_the_broker(
    tmp_path, mosquitto, collector, monkeypatch
):
    # Were the first batches overdue before the rest are spooled, those would only go as probes.
    def once_all_are_spooled(uplink, connection):
        if collector.deliveries or uplink._spool.count == 150:
            send(uplink, connection)

    send = Uplink._send
    monkeypatch.setattr(Uplink, "_send", once_all_are_spooled)
    collector.judge = lambda _: None
    with running(lambda stop: run(tmp_path, mosquitto.port, rows_of(150), stop)) as replaying:
        wait_until(lambda: len(collector.deliveries) > window.MAX_BATCHES)
        assert len({each.sequence for each in collector.deliveries}) == window.MAX_BATCHES
        mosquitto.kill()
        collector.judge = lambda _: Verdict.STORED
        mosquitto.start()
        replaying.result(60)
    assert collector.frames() == rows_of(150)


def test_an_exception_inside_paho_brings_a_new_connection(tmp_path, collector, monkeypatch):
    def fail_once(*_):
        monkeypatch.setattr(Client, "_handle_on_message", original)
        raise RuntimeError("in a callback")

    original = Client._handle_on_message
    monkeypatch.setattr(collector.client, "_handle_on_message", original.__get__(collector.client))
    monkeypatch.setattr(Client, "_handle_on_message", fail_once)
    run(tmp_path, collector.port, rows_of(1))
    assert (collector.frames(), len(collector.deliveries) >= 2) == (rows_of(1), True)


def test_a_forged_acknowledgement_has_no_effect(tmp_path, collector):
    counters = Counters()
    spool = SpoolFile(tmp_path / "spool.db", None, counters)
    spool.add(list(Packer(STREAM).entries(Batch(Frames.of(rows_of(1))))))
    collector.judge = lambda _: None
    with Uplink(agent_config(collector.port), tmp_path, spool, counters):
        wait_until(lambda: collector.deliveries)
        stored = Acknowledgement((Receipt(STREAM, 0, Verdict.STORED),))
        collector.send(Kind.ACKNOWLEDGEMENT, stored, key=bytes(32))
        wait_until(lambda: counters.peek().get("link_bad_messages"))
        assert spool.count == 1
        collector.send(Kind.ACKNOWLEDGEMENT, stored)
        wait_until(lambda: spool.count == 0)


def test_a_replay_that_nobody_answers_says_why(tmp_path, mosquitto):
    mosquitto.kill()
    with pytest.raises(OdolakeError, match=r"nothing acknowledged.*no link to mqtt://127"):
        run(tmp_path, mosquitto.port, rows_of(1), patience_s=0.5)


def test_two_agents_cannot_share_a_spool(tmp_path):
    with locked(spool_path(agent_config(), tmp_path)), pytest.raises(OdolakeError, match="stop it"):
        run(tmp_path, 9, rows_of(1))


def test_the_command_after_a_kill_and_a_refusal(tmp_path, collector, spawn):
    rows, log = rows_of(20), tmp_path / "drive.log"
    lines = [f"({r.time_us / 1e6:.6f}) can0 {r.can_id:03X}#{r.data.hex()}\n" for r in rows]
    log.write_text("".join(lines))
    config = ("--config", str(write_config(tmp_path, collector.port)))
    collector.judge = lambda delivery: Verdict.STORED if delivery.sequence < 5 else None
    agent = spawn("odolake-agent", "run", *config, "--replay", log)
    wait_until(lambda: len(collector.deliveries) >= 20)
    agent.kill()

    collector.judge = lambda delivery: Verdict.REFUSED if delivery.sequence == 9 else Verdict.STORED
    assert agent.start().wait() == 1
    assert "drive.log (impossible_time)" in agent.output
    assert "Traceback" not in agent.output
    status = CliRunner().invoke(main, ["status", *config, "--json"])
    assert json.loads(status.output)["spool"]["refused"] == {"impossible_time": 1}

    collector.judge = lambda _: Verdict.STORED
    retry = CliRunner().invoke(main, ["retry", *config])
    assert (retry.exit_code, retry.output) == (0, "1 batches will be sent again\n")
    assert agent.start().wait() == 0
    assert collector.frames() == rows
