"""`--help` of every command: the slowest three, and the median."""

import statistics

from benchmarks.measure import Choice, verdict
from benchmarks.programs import command_names, run

RUNS, TARGET_S = 3, 0.15


def main() -> None:
    choice, names = Choice.parse(__doc__), command_names()
    names += sorted({name.split()[0] for name in names})
    runs, _ = choice.sizes(RUNS)
    costs = {
        name: min((run(*words, "--help") for _ in range(runs)), key=lambda cost: cost.wall_s)
        for name, words in choice.among({name: name.split() for name in names}).items()
    }
    slowest = sorted(costs, key=lambda name: -costs[name].wall_s)[:3]
    lines = {f"{name} --help": (costs[name].wall_s, costs[name].peak_mb) for name in slowest}
    lines[f"--help, median of {len(costs)} commands"] = (
        statistics.median(cost.wall_s for cost in costs.values()),
        statistics.median(cost.peak_mb for cost in costs.values()),
    )
    for work, (wall_s, peak_mb) in lines.items():
        judged = f"target {TARGET_S} s {verdict(wall_s <= TARGET_S)}"
        print(f"{work:<40} {wall_s:8.3f} s {peak_mb:4.0f} MB  {judged}")


if __name__ == "__main__":
    main()
