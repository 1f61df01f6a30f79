from itertools import chain

import numpy as np
import pytest
from distributed import Client, LocalCluster

from odolake_collector.aggregate.work import workers
from odolake_wire.errors import OdolakeError
from tests import parts
from tests.collector.aggregate.lakes import Lake, at, busy_days, configure_all


@pytest.fixture
def scheduler():
    with LocalCluster(
        n_workers=0,
        host="127.0.0.1",
        protocol="tcp",
        scheduler_port=0,
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as cluster:
        yield cluster


def test_two_workers_on_s3_give_the_same_tables_though_one_is_killed(
    tmp_path, bucket, scheduler, spawn, monkeypatch
):
    address = scheduler.scheduler_address
    loopback = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    options = "--no-nanny", "--nthreads", 1, "--local-directory", tmp_path, *loopback
    processes = {name: spawn("dask", "worker", address, "--name", name, *options) for name in "ab"}
    alone, spread = Lake(tmp_path / "alone"), Lake(tmp_path / "spread", url=bucket)
    for lake in (alone, spread):
        configure_all(lake)
        days = (busy_days(np.random.default_rng(seed), at("06 00:00")) for seed in range(2))
        files = chain(*map(lake.upload, days, ("car", "van")))
        lake.signals.snapshot().commit(list(files))
    alone.run()
    submit, lost = Client.submit, []

    def submit_then_kill_the_worker_that_has_it(client, *arguments, **options):
        future = submit(client, *arguments, **options)
        if not lost:
            (busy,) = parts.wait_until(
                lambda: (
                    [w for w, keys in client.processing().items() if keys]
                    or client.who_has([future]).get(future.key)
                )
            )
            lost.append(processes[client.scheduler_info()["workers"][busy]["name"]])
            lost[0].kill()
        return future

    scheduler.wait_for_workers(2, timeout=120)
    monkeypatch.setattr(Client, "submit", submit_then_kill_the_worker_that_has_it)
    spread.run(scheduler=address)
    assert [process.running for process in lost] == [False]
    for name, rows in alone.tables().items():
        assert spread.rows(name) == rows, name


def test_a_scheduler_that_is_not_there_is_explained(lake, monkeypatch):
    monkeypatch.setattr(workers, "_CONNECT_S", 0.2)
    with pytest.raises(OdolakeError, match="no Dask scheduler answers"):
        lake.run(scheduler=f"tcp://127.0.0.1:{parts.free_port()}")
