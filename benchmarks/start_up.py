"""`--help` of every command: the slowest three, and the median."""

import statistics

from benchmarks.measure import Choice, verdict
from benchmarks.programs import command_names, run

RUNS, TARGET_S = 5, 0.15


def main() -> None:
    choice, names = Choice.parse(__doc__), command_names()
    names += sorted({name.split()[0] for name in names})
    runs, _ = choice.sizes(RUNS)
    chosen = choice.among({name: name.split() for name in names})
    # In rounds, so that a slow spell of the machine does not fall on one command.
    rounds = [{name: run(*words, "--help") for name, words in chosen.items()} for _ in range(runs)]
    costs = {name: min((of[name] for of in rounds), key=lambda c: c.wall_s) for name in chosen}
    slowest = sorted(costs, key=lambda name: -costs[name].wall_s)[:3]
    lines = {f"{name} --help": (costs[name].wall_s, costs[name].peak_mb) for name in slowest}
    lines[f"--help, median of {len(costs)} commands"] = (
        statistics.median(cost.wall_s for cost in costs.values()),
        statistics.median(cost.peak_mb for cost in costs.values()),
    )
    for work, (wall_s, peak_mb) in lines.items():
        judged = f"target {TARGET_S} s {verdict(wall_s <= TARGET_S)}"
        print(f"{work:<40} {wall_s:8.3f} s {peak_mb:4.0f} MB  {judged}")
    floor_s = min(run("python", "-c", "import click").wall_s for _ in range(runs))
    print(f"{'Python with click alone':<40} {floor_s:8.3f} s")


if __name__ == "__main__":
    main()
