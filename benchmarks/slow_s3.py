"""An S3 server on loopback, behind a proxy that delays each request and counts it."""

import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import count

import boto3

from benchmarks.programs import scratch
from tests.field.faults.s3 import FaultyS3
from tests.parts import free_port, moto_process

DELAY_S = 0.03


class SlowS3(FaultyS3):
    def __init__(self, target_port):
        super().__init__(target_port)
        self._requests, self._buckets = [], (f"bench-{number}" for number in count())
        self._direct = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{target_port}")

    def fault_for(self, method, path):
        self._requests.append("LIST" if "list-type=" in path else method)
        time.sleep(DELAY_S)

    def holding(self, home):
        """Copies a home's stores to a new bucket. Returns the environment that makes it theirs."""
        bucket, stores = next(self._buckets), ("lake", "vault", "archive")
        self._direct.create_bucket(Bucket=bucket)

        def upload(path):
            key = str(path.relative_to(home))
            self._direct.put_object(Bucket=bucket, Key=key, Body=path.read_bytes())

        files = [path for store in stores for path in (home / store).rglob("*") if path.is_file()]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(upload, files))
        return {f"ODOLAKE_{store.upper()}": f"s3://{bucket}/{store}" for store in stores}

    def counting(self, work):
        """The cost that `work` returns, with the requests made meanwhile."""
        self._requests.clear()
        return replace(work(), requests=Counter(self._requests))


@contextmanager
def slow_s3():
    """Programs that start from now on reach it. Call `isolate` first."""
    with scratch() as folder:
        server = moto_process(folder, free_port()).start()
        try:
            with SlowS3(server.port) as proxy:
                os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{proxy.port}"
                yield proxy
        finally:
            server.kill()
