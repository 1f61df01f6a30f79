"""1,000 seeded faults against gateways, Mosquitto, a collector and an S3 server.

It takes a long time, so `python -m benchmarks` leaves it out: run it by name.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import boto3

from tests.field.faults.run import run_faults
from tests.parts import AWS_ENVIRONMENT, free_port, moto_process


def run() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    given, started_s = parser.parse_args(), time.monotonic()

    def say(number):
        if number % 50 == 0:
            print(f"{number} faults in {time.monotonic() - started_s:.0f} s", flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        server = moto_process(Path(scratch), free_port()).start()
        try:
            os.environ.update(AWS_ENVIRONMENT, AWS_ENDPOINT_URL=f"http://127.0.0.1:{server.port}")
            boto3.client("s3").create_bucket(Bucket="faults")
            account = run_faults(
                Path(scratch), "s3://faults", server.port, given.faults, given.seed, say
            )
        finally:
            server.kill()
    print("; ".join(f"{fault}: {count}" for fault, count in sorted(account.faults.items())))
    print(
        f"{account.faults.total():,} faults, {account.made:,} values: {account.stored:,} stored"
        f" ({account.estimated:,} marked as of estimated time).\n"
        f"Counted as lost: {account.evicted:,} evicted and {account.unsaved:,} unsaved at a kill,"
        f" of which {account.counted_twice:,} are of batches that the lake had taken unheard;"
        f" {account.in_doubt} in doubt, as a kill fell before the gateway could tell of them.\n"
        f"{account.uncounted} lost and not counted, {account.overcounted} counted and not lost,"
        f" {account.kills_uncounted} kills not counted, {account.doubled} doubled,"
        f" {account.invented} invented, {account.misdated} misdated;"
        f" {'met' if account.sound else 'MISSED'}"
    )
    sys.exit(not account.sound)


if __name__ == "__main__":
    run()
