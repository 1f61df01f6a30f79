"""Every command that `importers` leaves, on a home and on one ten times as large.

Each row starts from a fresh copy of its home. Rows named S3 have lake, vault and archive on a local
S3 server that adds 30 ms to each request, and their homes are smaller. A command that runs until it
is stopped is timed until it is ready.
"""

import shlex
import shutil
import sys
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache, partial

from benchmarks import homes, importers
from benchmarks.measure import Choice, report_growth
from benchmarks.programs import command_names, isolate, run, scratch, serving
from benchmarks.slow_s3 import slow_s3
from tests.parts import free_port, mosquitto_process

DRIVEN, DRIVEN_ON_S3 = 5, 1  # vehicles in the small homes
EXCLUDED = {
    "odolake-agent install": "it needs root and changes the machine; `make field` runs it",
    "odolake-sim demo": "its time is set by the outages that it stages; `make demo` runs it",
}


@dataclass(frozen=True)
class Row:
    """Command lines, in which `{name}` is filled in. The program is `odolake` unless named."""

    line: str
    before: tuple[str, ...] = ()  # run first, and not timed
    beside: tuple[str, ...] = ()  # those of SERVICES that run meanwhile
    ready: str | None = None  # what it prints once ready, if it runs until it is stopped
    grows: bool = True
    also_on_s3: bool = False
    env: dict = field(default_factory=dict)  # for `line` alone
    without: str | None = None  # a file that is deleted first


chief, fixed = partial(Row, also_on_s3=True), partial(Row, grows=False)
# A service's first line, such as a port, fills `{its name}`.
SERVICES = {
    "collector": Row("collect --no-upkeep --monitor {monitor}", ready="collecting from"),
    "adapter": Row("odolake-sim elm327", ready=""),
    "receiver": Row("odolake-sim nmea", ready=""),
}
PUSH, BACKUP = "profile push acme profile.toml", "vault backup vault.backup"
SOURCES = "device add acme van-0 --obd {adapter} --gnss {receiver} --out van-0"
ONE_SIGNAL = "FROM signals WHERE vehicle = '{vehicle}' AND signal = 'VehicleSpeed'"
ROWS = {
    "init": fixed("init --broker mqtt://127.0.0.1:{broker}", env={"ODOLAKE_HOME": "new"}),
    "tenant add": chief("tenant add other"),
    "tenant list": Row("tenant list"),
    "tenant set, a tighter policy": Row("tenant set acme --location none --yes"),
    "tenant set, retention": Row("tenant set acme --keep signals=4 --yes"),
    # It would wait for the collectors if it saw that one had just been at work.
    "tenant remove": Row("tenant remove acme --yes", without="home/vault/tenants/acme/status.json"),
    "provision --template": fixed("provision acme --bucket acme-lake --template"),
    "device add": chief("device add acme new --dbc car.dbc --can can0 --out new"),
    "device add, another DBC": Row("device add acme van-0 --dbc corrected.dbc --yes"),
    "device add-many": chief("device add-many acme devices.csv --out new"),
    "device list": chief("device list acme"),
    "device revoke": Row("device revoke acme van-0"),
    "device rotate": Row("device rotate acme van-0 --out van-0"),
    "device transfer": Row("device transfer acme van-0 --at {day}T12:00:00Z"),
    "device whose": Row("device whose acme {vehicle}"),
    "profile push --all": chief(f"{PUSH} --all"),
    "profile show": Row("profile show acme van-0", before=(f"{PUSH} van-0",)),
    "broker init": Row("broker init localhost --out mosquitto"),
    "device add-many, with certificates": Row(
        "device add-many acme devices.csv --out new", ("broker init localhost --out mosquitto",)
    ),
    "collect, until ready": chief(SERVICES["collector"].line, ready="collecting from"),
    "health": fixed("health --monitor {monitor} --ready", beside=("collector",)),
    "status": chief("status"),
    "import": chief("import acme van-0 drive.log"),
    "aggregate, nothing new": chief("aggregate acme"),
    "aggregate --rebuild": chief("aggregate acme --rebuild"),
    "aggregate --config": Row("aggregate acme --config aggregations.json"),
    "aggregate --rules": Row("aggregate acme --rules rules.toml"),
    "aggregate --places": Row("aggregate acme --places places.geojson"),
    "cells": Row("cells acme -o cells.geojson"),
    "sql, one signal": chief(f'sql acme "SELECT time, value {ONE_SIGNAL}" --format csv'),
    "sql, all signals": Row('sql acme "SELECT signal, avg(value) FROM signals GROUP BY 1"'),
    "sql, track as JSON": Row('sql acme "FROM track" --format json'),
    "export, a device": chief("export acme --device van-0 -o out"),
    "export, signals": Row("export acme --table signals -o out.parquet"),
    "export, signals --wide": Row("export acme --table signals --wide -o out.parquet"),
    "export, track as CSV": Row("export acme --table track -o out.csv"),
    "erase, a device": chief("erase acme van-0 --yes"),
    "erase --trip": Row("erase acme van-0 --trip {trip} --yes"),
    "erase --requests": Row("erase acme --requests requests.jsonl --yes"),
    "audit": Row("audit acme"),
    "replay, a device": chief("replay acme van-0"),
    "replay, all": Row("replay acme"),
    "upkeep": chief("upkeep acme"),
    "vault backup": chief(BACKUP),
    "vault restore": Row("vault restore vault.backup", (BACKUP,), env={"ODOLAKE_VAULT": "new"}),
    "token add": Row("token add acme --role partner --grant van-0"),
    "token list": chief("token list acme"),
    "token revoke": Row("token revoke acme {token}"),
    "serve, until ready": Row("serve --port 0", ready="/api/"),
    "agent run, until ready": Row(
        "odolake-agent run --config van-1/agent.toml", ready="recording as"
    ),
    "agent run --replay": Row(
        "odolake-agent run --config van-0/agent.toml --replay drive.log", beside=("collector",)
    ),
    "agent status": Row("odolake-agent status --config van-1/agent.toml"),
    "agent retry": Row("odolake-agent retry --config van-1/agent.toml"),
    "agent doctor": fixed(
        "odolake-agent doctor --config van-0/agent.toml", (SOURCES,), (*SERVICES,)
    ),
    "agent scan": fixed("odolake-agent scan --port {adapter} --json", beside=("adapter",)),
    "sim drive": Row("odolake-sim drive new.log --days {growth} --trips 10"),
    "sim fleet, 5 s": Row(
        "odolake-sim fleet --vehicles {devices} --seconds 5 --drop 0 --delay 0",
        beside=("collector",),
    ),
    "sim elm327, until ready": fixed("odolake-sim elm327", ready=""),
    "sim nmea, until ready": fixed("odolake-sim nmea", ready=""),
    "sim ecu, until ready": fixed("odolake-sim ecu --interface virtual", ready="vcan0"),
    "sim link, until ready": fixed("odolake-sim link {broker}", ready="leads to"),
    "sim truck, 1 s": fixed("odolake-sim truck --interface virtual --seconds 1"),
}
ROWS |= {f"S3, {name}": row for name, row in ROWS.items() if row.also_on_s3}
ROWS["S3, provision"] = fixed("provision other --bucket other-lake")


def typed(line):
    return line if line.startswith("odolake-") else f"odolake {line}"


def check_coverage():
    lines = [row.line for row in ROWS.values()] + [job.command for job in importers.JOBS.values()]
    covered, names = [f"{line} " for line in (*map(typed, lines), *EXCLUDED)], command_names()
    if missing := [n for n in names if not any(line.startswith(f"{n} ") for line in covered)]:
        sys.exit(f"neither measured nor excluded: {', '.join(missing)}")
    if gone := set(EXCLUDED) - set(names):
        sys.exit(f"excluded, but no command: {', '.join(gone)}")


def cost_of(row, template, names, s3=None):
    with scratch() as folder, ExitStack() as services:
        shutil.copytree(template, folder, dirs_exist_ok=True)
        env = {"ODOLAKE_BACKUP_PASSPHRASE": "a passphrase for benchmarks"}
        env |= s3.holding(folder / "home") if s3 else {}
        names = {**names, "monitor": free_port()}

        def start(each):
            words = [word.format(**names) for word in shlex.split(typed(each.line))]
            if each.ready is None:
                return run(*words, folder=folder, env=env | each.env)
            service = serving(*words, ready=each.ready, folder=folder, env=env | each.env)
            return services.enter_context(service)[1]

        for name in row.beside:
            names[name] = start(SERVICES[name]).output
        for line in row.before:
            start(Row(line))
        if row.without:
            (folder / row.without).unlink()
        return s3.counting(partial(start, row)) if s3 else start(row)


def main() -> None:
    choice = Choice.parse(__doc__)
    isolate()
    check_coverage()
    with scratch() as root, ExitStack() as stack:
        broker = mosquitto_process(root, free_port()).start()
        stack.callback(broker.kill)
        s3 = cache(lambda: stack.enter_context(slow_s3()))

        @cache
        def home(size):
            folder = root / f"{size.devices}-{size.days}"
            names = {"broker": broker.port, "day": homes.FIRST_DAY, "devices": size.devices}
            names["growth"] = size.growth
            return folder, names | homes.build(folder, size, broker.port)

        def measure(name, row):
            on_s3 = name.startswith("S3")
            sizes = homes.Size.pair(choice.sizes(DRIVEN_ON_S3 if on_s3 else DRIVEN)[0])
            costs = [cost_of(row, *home(size), on_s3 and s3()) for size in sizes[: 1 + row.grows]]
            report_growth(name, f"{sizes[1].devices:,} devices" * row.grows, *costs)

        choice.measure("commands", ROWS, measure)


if __name__ == "__main__":
    main()
