"""A short seeded run of faults. benchmarks/fault_run.py is the long one."""

import pytest

from tests.field.faults.run import FAULTS, run_faults
from tests.parts import MOSQUITTO


@pytest.mark.field
@pytest.mark.timeout(900)
def test_every_value_is_stored_once_or_counted(tmp_path, bucket, s3_server):
    if not MOSQUITTO:
        pytest.skip("mosquitto is not installed")
    account = run_faults(tmp_path, bucket, s3_server.port, 2 * len(FAULTS), seed=1)
    assert account.faults == dict.fromkeys(FAULTS, 2)
    assert account.sound, account
    assert account.evicted and account.unsaved and account.estimated, account
    assert account.stored > account.estimated, account
