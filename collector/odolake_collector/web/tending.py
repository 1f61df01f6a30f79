"""What the server does between requests: forgetting what was erased, and reading ahead."""

import contextlib
import time

from fastapi import HTTPException

from odolake_collector.home import Home
from odolake_collector.lake.specs import TABLES
from odolake_collector.web.cells import partner_days
from odolake_collector.web.failures import UNREADABLE
from odolake_collector.web.lakes import Lake, Lakes
from odolake_collector.web.period import Period
from odolake_collector.web.tokens import list_tokens

_EVERY_S = 30
_PREPARED_DAYS = 100


def keep_tending(home: Home, lakes: Lakes) -> None:
    while True:
        tend(home, lakes)
        time.sleep(_EVERY_S)


def tend(home: Home, lakes: Lakes) -> None:
    """A failure is left for a request to report, and holds up no other tenant."""
    lakes.forget_outdated()
    with contextlib.suppress(*UNREADABLE):
        for name in home.vault.tenant_names():
            with contextlib.suppress(*UNREADABLE, HTTPException):
                _read_ahead(Lake(home, home.vault.tenant(name), lakes))


def _read_ahead(lake: Lake) -> None:
    for spec in TABLES:  # so that a first page does not wait for their logs
        lake.days(spec)
    # Finding a day's crowds is too slow to do for months of days while a partner waits.
    if any(token.role == "partner" for token in list_tokens(lake.home, lake.tenant.name)):
        days = partner_days(lake, Period.always(lake.tenant.timezone))
        for read in reversed(list(days.values())[-_PREPARED_DAYS:]):
            read()
