import datetime
import socket

import pytest

from odolake_agent.clock import Clock
from odolake_agent.counters import Counters
from odolake_agent.spool import reserve
from odolake_agent.spool import spool as spool_module
from odolake_agent.spool.entry import Entry, Priority
from odolake_agent.spool.spool import Spool
from odolake_agent.uplink import meter
from odolake_agent.uplink.budget import Budget
from odolake_agent.uplink.outbox import NEWEST_BATCHES, Outbox
from odolake_agent.uplink.uplink import Uplink
from odolake_wire import agent_config as settings
from tests.agent.standin import agent_config, synchronized
from tests.parts import wait_until

URGENT, EVENT, BULK = Priority


def entry(priority, number, size=1000):
    return Entry(bytes([priority]) * 16, number, bytes(size), 7, 0, priority=priority, frames=5)


def at(text):
    return int(datetime.datetime.fromisoformat(f"{text}T12:00Z").timestamp() * 1e6)


def clock():
    made = Clock(synchronized())
    made.check_ntp()
    return made


def test_bulk_gets_its_share_day_by_day_and_the_month_starts_on_the_carriers_day():
    month = settings.Budget(mb_per_month=30, first_day=15)
    budget = Budget(month, None)
    assert budget.allowance(BULK) == 0  # until the time is known
    budget.follow(at("2026-06-16"))
    budget.spent_bytes = 1_000_000
    assert [budget.allowance(each) for each in Priority] == pytest.approx([float("inf"), 29e6, 8e5])
    budget = Budget(month, budget.note())
    budget.follow(at("2026-07-14"))
    assert budget.allowance(BULK) == pytest.approx(26e6)
    budget.follow(at("2026-07-15"))
    assert budget.spent_bytes == 0
    budget.spent_bytes = 5
    for day in ("2026-07-14", "2026-07-15"):
        budget.follow(at(day))
    assert budget.spent_bytes == 5


def test_after_an_outage_the_newest_state_goes_before_the_backlog(tmp_path):
    spool = Spool(tmp_path / "spool.db", None, Counters())
    spool.add([entry(priority, n) for n in range(30) for priority in reversed(Priority)])
    order = [
        (key.stream[0], key.sequence)
        for key, _ in Outbox(settings.Budget(), spool, clock()).next(97)
    ]
    each = [*range(29, 29 - NEWEST_BATCHES, -1), *range(30 - NEWEST_BATCHES)]
    assert order == [(priority, n) for priority in Priority for n in each]


@pytest.mark.parametrize("full_card", [False, True])
def test_a_full_spool_evicts_bulk_first_and_counts_its_frames(tmp_path, monkeypatch, full_card):
    counters = Counters()
    spool = Spool(tmp_path / "spool.db", 10**9 if full_card else 400_000, counters)
    if full_card:
        monkeypatch.setattr(spool_module, "MEMORY_BYTES", 200_000)
        monkeypatch.setattr(reserve, "free_bytes", lambda _: 0)
        spool._card.store.db.execute("PRAGMA max_page_count = 60")
    for number in range(60):
        spool.add(
            [entry(URGENT, number, 900), entry(EVENT, number, 900), entry(BULK, number, 9000)]
        )
    assert len(spool.ready(99, URGENT)) == len(spool.ready(99, EVENT)) == 60
    bulk = sorted(key.sequence for key, _ in spool.ready(99, BULK))
    assert 0 < len(bulk) < 60 and bulk[-1] == 59
    assert counters.peek()["frames_evicted"] == 5 * (60 - len(bulk))


def test_bulk_waits_for_budget_or_an_unmetered_link(tmp_path, collector):
    counters = Counters()
    spool = Spool(tmp_path / "spool.db", None, counters)
    spool.add([entry(BULK, n, 10_000) for n in range(40)] + [entry(URGENT, 0), entry(EVENT, 0)])

    def send(**budget):
        config = agent_config(collector.port, budget=settings.Budget(**budget))
        with Uplink(config, tmp_path, spool, counters, clock()) as uplink:
            wait_until(lambda: not uplink.sending() and spool.count < before)

    before = spool.count
    send(mb_per_month=0)
    assert [each.stream[0] for each in collector.deliveries] == [URGENT]
    before = spool.count
    send(mb_per_month=0.1, unmetered=("wlan9",))
    assert collector.deliveries[1].stream[0] == EVENT
    spent, totals = spool.note("budget")["spent_bytes"], counters.totals()
    assert spent == totals["bytes_sent"] + totals["bytes_received"]
    assert sum(len(each.packed) for each in collector.deliveries) < totals["bytes_sent"]
    assert 75_000 < spent < 100_000 and spool.count > 30
    before = 1
    send(mb_per_month=0.1, unmetered=("lo",))
    assert spool.note("budget")["spent_bytes"] == spent


def test_a_connection_that_outlived_its_route_is_given_up():
    with socket.create_server(("127.0.0.1", 0)) as server:
        link = socket.create_connection(server.getsockname(), source_address=("127.0.0.2", 0))
        with link, pytest.raises(ConnectionError, match="now unmetered"):
            meter.unmetered(link, ["lo"])
