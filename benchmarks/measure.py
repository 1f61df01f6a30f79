"""Timing and reporting that the benchmarks share."""

import argparse
import os
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

GROWTH = 10  # the large input over the small one
_MOST_GROWTH = 1.2 * GROWTH  # runs differ by about this much


@dataclass(frozen=True)
class Cost:
    wall_s: float
    peak_mb: float
    output: str = ""
    requests: Counter = field(default_factory=Counter)  # to S3, by kind


@dataclass(frozen=True)
class Choice:
    """What a benchmark's command line asks for."""

    words: list[str]
    scale: float

    @classmethod
    def parse(cls, description):
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("words", nargs="*", help="only the rows whose names hold one of these")
        parser.add_argument("--scale", type=float, default=1, help="times the usual inputs")
        return cls(**vars(parser.parse_args()))

    def sizes(self, usual, least=1):
        small = max(least, round(usual * self.scale))
        return small, GROWTH * small

    def among(self, rows):
        words = [word.lower() for word in self.words] or [""]
        chosen = {name: row for name, row in rows.items() if any(w in name.lower() for w in words)}
        return chosen or sys.exit(f"no such row; there are: {'; '.join(rows)}")

    def measure(self, title, rows, work):
        """Calls `work(name, row)` for each chosen row. One that fails does not stop the rest."""
        chosen, failed = self.among(rows), []
        print(f"\n{title:<40} {'large input':>20} {'small':>18} {'large':>18}   time memory")
        for name, row in chosen.items():
            try:
                work(name, row)
            except AssertionError as error:
                print(f"{name:<40} FAILED: {error}", flush=True)
                failed.append(name)
        if failed:
            sys.exit(f"failed: {'; '.join(failed)}")


def best_of(runs, work, prepare=lambda: None):
    """The shortest wall time in seconds, and the last result. `prepare` is not timed."""
    times, result = [], None
    for _ in range(runs):
        prepare()
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    return min(times), result


def verdict(met):
    return "met" if met else "MISSED"


def report(work, ours, peer_name, peer, unit, target=None, higher_is_better=False):
    """One line: both figures, how many times better ours is, and whether that meets `target`."""
    ratio = ours / peer if higher_is_better else peer / ours
    judged = "" if target is None else f", target {target}x {verdict(ratio >= target)}"
    print(
        f"{work}: {ours:.3g} {unit}; {peer_name} {peer:.3g} {unit}; {ratio:.2f}x{judged}",
        flush=True,
    )


def report_growth(work, size, small, large=None, note=""):
    """One line: both costs, and whether they grew no faster than the input."""
    costs = [f"{c.wall_s:8.3f} s {c.peak_mb:4.0f} MB" for c in (small, large) if c]
    line = f"{work:<40} {size:>20} {' '.join(costs)}"
    if large:
        ratios = large.wall_s / small.wall_s, large.peak_mb / small.peak_mb
        line += f" {ratios[0]:5.1f}x {ratios[1]:5.1f}x {verdict(max(ratios) <= _MOST_GROWTH):<6}"
    if requests := (large or small).requests:
        totals = " and ".join(f"{c.requests.total():,}" for c in (small, large) if c)
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in requests.most_common())
        note = f"{totals} requests ({kinds}) {note}"
    print(f"{line} {note}".rstrip(), flush=True)


def cpu_s(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def memory_mb(pid="self", kind="VmHWM"):
    """A running process's peak, or with `VmRSS` what it holds now."""
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{kind}:")[1].split()[0]) * 1024e-6
