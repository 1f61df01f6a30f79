"""Posting each event to the tenant's webhook, at least once."""

import time
from typing import Any

import msgspec
import pyarrow as pa
from msgspec.structs import replace

from odolake_collector.aggregate.draft import Draft, among
from odolake_collector.aggregate.settings.stored import decoded, documents
from odolake_collector.aggregate.tables import EVENTS
from odolake_collector.home import Home
from odolake_collector.vault import Tenant

_STATE = "webhook.json"
_TIMEOUT_S = 5
_BUDGET_S = 20  # for one run, so that a slow receiver cannot hold up the tables
_LONGEST_WAIT_S = 900
_REJECTED = (400, 409, 413, 422)  # about one event, so the receiver may still take the others


class _State(msgspec.Struct, frozen=True):
    """Event ids and `receiver` are keyed hashes, which name no vehicle and no URL."""

    receiver: str = ""
    delivered: frozenset[str] = frozenset()
    version: int = -1  # of `events`, when all of it was delivered
    rejected_s: dict[str, float] = {}  # when each event that the receiver rejects was last sent
    failures: int = 0  # of the receiver as a whole, in a row
    retry_at_s: float = 0
    problem: str | None = None


def deliver(home: Home, tenant: Tenant, url: str) -> tuple[int, str | None]:
    """How many events were posted, and why the others still wait."""
    store, receiver = documents(home, tenant.name), tenant.hash("webhook", url)
    state = decoded(store, _STATE, _State) or _State()
    if state.receiver != receiver:  # a corrected URL does not wait for the wrong one's failures
        state = _State(receiver, state.delivered)
    if time.time() < state.retry_at_s:
        return 0, state.problem
    snapshot = home.table(tenant, EVENTS).snapshot()
    if snapshot.version == state.version:
        return 0, None
    events = Draft(snapshot).read()
    undelivered = events.filter(pa.array(~among(events["event_id"], state.delivered)))
    waiting = {e["event_id"]: e for e in undelivered.sort_by("start_time").to_pylist()}
    rejected_s = {key: sent_s for key, sent_s in state.rejected_s.items() if key in waiting}
    posted, failure, deadline_s = set(), None, time.monotonic() + _BUDGET_S
    for key in sorted(waiting, key=lambda key: rejected_s.get(key, 0)):
        is_due = time.time() >= rejected_s.get(key, 0) + _LONGEST_WAIT_S
        if failure or not is_due or time.monotonic() > deadline_s:
            break
        taken, failure = _post(url, {"tenant": tenant.name, **waiting[key]})
        if taken:
            posted.add(key)
            rejected_s.pop(key, None)
        elif not failure:
            rejected_s[key] = time.time()
    left = len(waiting) - len(posted)
    state = _State(
        receiver,
        version=-1 if left else snapshot.version,
        rejected_s=rejected_s,
        failures=state.failures + 1 if failure else 0,
    )
    if failure:
        wait_s = min(2 ** min(state.failures - 1, 20) - 1, _LONGEST_WAIT_S)
        problem = f"the webhook {failure}; {left} events wait and will be sent again"
        state = replace(state, retry_at_s=time.time() + wait_s, problem=problem)
    elif rejected_s:
        problem = f"the webhook rejected {len(rejected_s)} events, which will be sent again"
        state = replace(state, problem=problem)

    def with_others(current: bytes | None) -> bytes:
        others = msgspec.json.decode(current, type=_State).delivered if current else frozenset()
        delivered = (others | posted) & set(events["event_id"].to_pylist())
        return msgspec.json.encode(replace(state, delivered=delivered))

    store.update(_STATE, with_others)
    return len(posted), state.problem


def _post(url: str, event: dict[str, Any]) -> tuple[bool, str | None]:
    """Whether the event was taken, and any failure that the next one would meet too. The URL may
    hold a secret, so it is never quoted, and a redirect is not followed."""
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
        return False, f"could not be reached ({type(error).__name__})"
    finally:
        connection.close()
    taken = status // 100 == 2
    return taken, None if taken or status in _REJECTED else f"answered {status}"
