"""Timing and reporting that the benchmarks share."""

import time


def best_of(runs, work, prepare=lambda: None):
    """The shortest wall time in seconds, and the last result. `prepare` is not timed."""
    times, result = [], None
    for _ in range(runs):
        prepare()
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    return min(times), result


def report(work, ours, peer_name, peer, unit, target=None, higher_is_better=False):
    """One line: both figures, how many times better ours is, and whether that meets `target`."""
    ratio = ours / peer if higher_is_better else peer / ours
    verdict = (
        "" if target is None else f", target {target}x {'met' if ratio >= target else 'MISSED'}"
    )
    print(
        f"{work}: {ours:.3g} {unit}; {peer_name} {peer:.3g} {unit}; {ratio:.2f}x{verdict}",
        flush=True,
    )
