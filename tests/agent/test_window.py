from odolake_agent.spool.entry import Key
from odolake_agent.uplink.window import MAX_BATCHES, MAX_BYTES, MAX_LEAVING_BYTES, Window
from odolake_wire.messages import Receipt, Verdict


def backlog(count, size=100):
    return [(Key(b"s" * 16, number), size) for number in range(count)]


def send(window, ready, now_s):
    sent = []
    while chosen := window.choose(ready, now_s):
        for key, _ in chosen:
            window.left(key, now_s)
        sent += chosen
    return sent


def test_the_window_is_bound_by_count_and_by_bytes():
    assert len(send(Window(1000), backlog(1000), 0)) == MAX_BATCHES
    assert len(send(Window(1000), backlog(1000, 100_000), 0)) == MAX_BYTES // 100_000


def test_a_slow_link_repeats_nothing():
    window, ready = Window(MAX_BATCHES), backlog(50, 100_000)
    assert len(window.choose(ready, 0)) == MAX_LEAVING_BYTES // 100_000
    assert window.choose(ready, 80) == []


def test_a_lost_batch_is_sent_again_within_seconds():
    window, ready = Window(), backlog(1)
    [(key, attempt)] = send(window, ready, 0)
    assert send(window, ready, 3) == []
    [(again, other)] = send(window, ready, 5)
    assert (again, other != attempt) == (key, True)


def test_a_silent_collector_is_probed_and_one_answer_ends_the_probing():
    window, ready = Window(), backlog(200)
    send(window, ready, 0)
    probes = [each for second in range(1, 3600) for each in send(window, ready, second)]
    assert 40 < len(probes) < 80
    assert window.deserted
    key, attempt = probes[-1]
    assert window.receive(Receipt(*key, Verdict.STORED, attempt), 3600)
    assert len(send(window, [row for row in ready if row[0] != key], 3600)) >= 2


def test_the_window_doubles_each_round_until_the_collector_says_later():
    window, ready, sizes = Window(), backlog(1000), []
    for now_s, verdict in enumerate([Verdict.STORED] * 7 + [Verdict.LATER] + [Verdict.STORED] * 9):
        sent = send(window, ready, now_s * 3)
        sizes.append(len(sent))
        for key, attempt in sent:
            window.receive(Receipt(*key, verdict, attempt), now_s * 3)
        ready = [row for row in ready if verdict == Verdict.LATER or row[0] not in dict(sent)]
    assert sizes == [2, 4, 8, 16, 32, 64, 96, 96, 1, 1, 1, 1, 2, 2, 3, 3, 4]


def test_later_pauses_one_batch_and_no_other():
    window, ready = Window(4), backlog(2)
    [(key, attempt)] = send(window, ready[:1], 0)
    assert window.receive(Receipt(*key, Verdict.LATER, attempt), 1)
    assert [each for each, _ in send(window, ready, 1)] == [ready[1][0]]
    assert [each for each, _ in send(window, ready, 3.5)] == [key]


def test_only_stored_and_dropped_hold_for_another_attempt():
    for verdict in Verdict:
        window = Window()
        [(key, attempt)] = send(window, backlog(1), 0)
        holds = window.receive(Receipt(*key, verdict, attempt + 1), 1)
        assert holds == (verdict in (Verdict.STORED, Verdict.DROPPED))
