"""A run: bringing all of a tenant's derived tables up to date.

Each table's commit records what it was made from. A run opens the tables before it reads its
inputs, so it never holds older inputs than they do, and its commit is refused if another run has
come between. Runs may therefore race, or stop at any point, and the next one puts all right.
"""

import contextlib
import random
import time
from concurrent.futures import ThreadPoolExecutor

from odolake_collector.aggregate.draft import Draft
from odolake_collector.aggregate.episodes.webhook import deliver
from odolake_collector.aggregate.settings.stored import outdate_everything
from odolake_collector.aggregate.tables import DERIVED, RUNS
from odolake_collector.aggregate.work.checks import check
from odolake_collector.aggregate.work.inputs import Inputs
from odolake_collector.aggregate.work.journal import Report, Step, record
from odolake_collector.aggregate.work.stage import STAGES, Stage
from odolake_collector.aggregate.work.task import DRIVING
from odolake_collector.aggregate.work.workers import open_workers
from odolake_collector.home import Home
from odolake_collector.lake.retry import raced, retrying
from odolake_collector.lake.table import ConflictError
from odolake_collector.vault import Tenant
from odolake_wire.errors import OdolakeError

__all__ = ["Report", "aggregate"]

_ATTEMPTS = 10


def aggregate(
    home: Home, tenant: str, scheduler: str | None = None, rebuild: bool = False
) -> Report:
    """Redoes the vehicle-days that changed; with `rebuild`, all that are not frozen."""
    owner = home.vault.tenant(tenant)
    if rebuild:
        outdate_everything(home, tenant)
    for attempt in range(1, _ATTEMPTS + 1):
        report = Report()
        try:
            inputs = _run(home, owner, scheduler, report)
            break
        except Exception as error:
            # A file goes missing when a sweep follows a rewrite that our snapshot has not seen.
            if not raced(error) or attempt == _ATTEMPTS:
                raise _recorded(home, owner, report, error) from error
            if isinstance(error, ConflictError):  # or two runs could refuse each other in turn
                time.sleep(random.uniform(0, 0.05 * attempt**2))
    if url := inputs.stored.rules.webhook:
        report.events_posted, problem = retrying(lambda: deliver(home, owner, url))
        report.warnings += filter(None, [problem])
    return report


def _run(home: Home, tenant: Tenant, scheduler: str | None, report: Report) -> Inputs:
    runs = Draft(home.table(tenant, RUNS).snapshot())
    inputs = Inputs.read(home, tenant)
    if inputs.marks().items() <= runs.marks.items():
        return inputs
    with ThreadPoolExecutor(4) as pool:
        opened = pool.map(lambda spec: Draft(home.table(tenant, spec).snapshot()), DERIVED)
        drafts = {draft.table.spec.name: draft for draft in opened}
    inputs = Inputs.read(home, tenant)
    stages = [stage for name in STAGES if (stage := Stage(name, inputs, drafts)).stale]
    with open_workers(scheduler) as workers:
        for stage in stages:
            with report.step(stage.name) as step:
                stage.redo(workers)
                step.vehicle_days = sum(map(len, stage.done.values()))
                step.rows = sum(draft.rows_written for draft in stage.drafts)
    for stage in stages:
        if stage.name == DRIVING:
            for name, finding in check(inputs, drafts, sorted(stage.done)).items():
                report.steps.append(Step(f"check: {name}", error=finding))
                report.warnings += filter(None, [finding])
    # Only now, so that a failure above leaves every table as it was.
    with report.step("commit"):
        for stage in stages:
            for draft in stage.drafts:
                draft.commit(stage.marks)
                rows = sum(file.rows for files in draft.files.values() for file in files)
                report.rows[draft.table.spec.name] = rows
    record(drafts[RUNS.name], report, tenant.timezone, inputs.signals.version, inputs.marks())
    return inputs


def _recorded(home: Home, tenant: Tenant, report: Report, error: Exception) -> OdolakeError:
    """Notes the failure in `runs`, if the lake can still be written."""
    step = report.steps[-1] if report.steps else Step("start")
    report.steps = report.steps or [step]
    # Only storage's own words are kept: others may quote the data.
    step.error = str(error) if isinstance(error, OSError | OdolakeError) else type(error).__name__
    with contextlib.suppress(OdolakeError, OSError):
        record(Draft(home.table(tenant, RUNS).snapshot()), report, tenant.timezone, None, {})
    if isinstance(error, OdolakeError):
        return OdolakeError(str(error))
    if isinstance(error, ModuleNotFoundError):
        raise error  # the command line says which extra to install
    return OdolakeError(
        f"aggregation failed at `{step.stage}` ({type(error).__name__}: {error});"
        " each table is whole, and the next run takes up from there"
    )
