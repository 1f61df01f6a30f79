"""Posting each event to the tenant's webhook, at least once."""

import time
from typing import Any

import msgspec
import pyarrow as pa

from odolake_collector.aggregate.draft import Draft, among
from odolake_collector.aggregate.settings.stored import decoded, documents
from odolake_collector.aggregate.tables import EVENTS
from odolake_collector.home import Home
from odolake_collector.vault import Tenant

_STATE = "webhook.json"
_TIMEOUT_S = 5
_BUDGET_S = 20  # for one run, so that a slow receiver cannot hold up the tables
_LONGEST_WAIT_S = 900


class _State(msgspec.Struct, frozen=True):
    delivered: frozenset[str] = frozenset()  # keyed hashes, which name no vehicle
    version: int = -1  # of `events`, when all of it was delivered
    failures: int = 0
    retry_at_s: float = 0
    problem: str = ""


def deliver(home: Home, tenant: Tenant, url: str) -> tuple[int, str | None]:
    """How many events were posted, and why the others still wait."""
    store = documents(home, tenant.name)
    state = decoded(store, _STATE, _State) or _State()
    if time.time() < state.retry_at_s:
        return 0, state.problem
    snapshot = home.table(tenant, EVENTS).snapshot()
    if snapshot.version == state.version:
        return 0, None
    events = Draft(snapshot).read()
    ids = events["event_id"].to_pylist()
    due = events.filter(pa.array(~among(events["event_id"], state.delivered)))
    posted, problem, deadline_s = set(), None, time.monotonic() + _BUDGET_S
    for event in due.sort_by("start_time").to_pylist():
        failure, reachable = _post(url, {"tenant": tenant.name, **event})
        problem = failure or problem
        if not failure:
            posted.add(event["event_id"])
        if not reachable or time.monotonic() > deadline_s:
            break
    waiting = due.num_rows - len(posted)
    problem = problem and f"the webhook {problem}; {waiting} events wait and will be sent again"

    def updated(current: bytes | None) -> bytes:
        others = msgspec.json.decode(current, type=_State).delivered if current else frozenset()
        delivered = (others | posted) & set(ids)
        if not problem:
            return msgspec.json.encode(_State(delivered, -1 if waiting else snapshot.version))
        retry_at_s = time.time() + min(2 ** min(state.failures, 20) - 1, _LONGEST_WAIT_S)
        return msgspec.json.encode(_State(delivered, -1, state.failures + 1, retry_at_s, problem))

    store.update(_STATE, updated)
    return len(posted), problem


def _post(url: str, event: dict[str, Any]) -> tuple[str | None, bool]:
    """What went wrong, and whether the next event is worth trying. The URL may hold a secret, so
    it is never quoted, and a redirect is not followed."""
    import base64
    import http.client
    from urllib.parse import unquote, urlsplit

    parts = urlsplit(url)
    headers = {"Content-Type": "application/json", "Idempotency-Key": event["event_id"]}
    if parts.username:
        login = unquote(f"{parts.username}:{parts.password or ''}").encode()
        headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    connection = kind(parts.hostname or "", parts.port, timeout=_TIMEOUT_S)
    try:
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        connection.request("POST", target, msgspec.json.encode(event), headers)
        status = connection.getresponse().status
    except (OSError, UnicodeError, http.client.HTTPException) as error:
        return f"could not be reached ({type(error).__name__})", False
    finally:
        connection.close()
    # A receiver that rejects one event's content may still take the others.
    return (None, True) if status // 100 == 2 else (f"answered {status}", status in (400, 409, 422))
