"""Which profile is in force: the newest that works. With none, everything is kept."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from odolake_agent import __version__
from odolake_agent.counters import Counters
from odolake_agent.profile.selector import Selection, Selector
from odolake_agent.spool.spool import Spool
from odolake_wire.batch import Batch
from odolake_wire.messages import ProfileOffer, Report
from odolake_wire.profile import Messages, Profile, Resolved

log = logging.getLogger(__name__)


class Keeper:
    """`offer` and `report` are the uplink's; all else is called from the recorder's thread."""

    def __init__(
        self,
        spool: Spool,
        counters: Counters,
        on_change: Callable[[Profile], None],
        positions: Sequence[Messages] = (),
    ) -> None:
        self._spool, self._counters, self._on_change = spool, counters, on_change
        self._positions = positions
        self._kept: list[list[Any]] = list(spool.note("profiles") or [])  # version, content in hex
        self._faults: dict[str, list[str]] = dict(spool.note("faults") or {})
        self._offer: ProfileOffer | None = None
        self._error = ""
        # A failure is not remembered past a restart, since a newer agent may cope.
        self._seen: int = self._kept[-1][0] if self._kept else 0
        self._worked = True
        self._selector = self._build()

    @property
    def report(self) -> Report:
        return Report(self._selector.version, self._seen, self._error, __version__)

    @property
    def notes(self) -> dict[str, Any]:
        return {"faults": dict(self._faults)} if self._faults else {}

    @property
    def offered(self) -> bool:
        return self._offer is not None and self._offer.version > self._seen

    def offer(self, offer: ProfileOffer) -> None:
        if offer.version > (self._offer.version if self._offer else 0):
            self._offer = offer

    def adopt(self) -> None:
        if not (offer := self._offer) or offer.version <= self._seen:
            return
        try:
            selector = self._selector_of(offer.version, offer.content)
        except Exception as error:  # whatever it holds, the one in force carries on
            self._failed(offer.version, error)
        else:
            good = self._kept if self._worked else self._kept[:-1]
            self._kept = [*good[-1:], [offer.version, offer.content.hex()]]
            self._spool.add([], {"profiles": self._kept})
            self._selector, self._error, self._worked = selector, "", False
            self._on_change(selector.profile)
            log.info("profile %d is in force", offer.version)
        self._seen = offer.version

    def select(self, batch: Batch, now_us: int) -> Selection:
        while True:
            try:
                selection = self._selector.select(batch, now_us)
            except Exception as error:
                if not self._kept:
                    raise
                self._give_up(error)
                self._selector = self._build()
            else:
                self._worked |= len(batch) > 0
                return selection

    def change_vehicle(self) -> None:
        """What was left out of one vehicle must not be recalled as another's."""
        self._selector = self._build()

    def _build(self) -> Selector:
        selector = None
        while self._kept and selector is None:
            try:
                selector = self._selector_of(self._kept[-1][0], bytes.fromhex(self._kept[-1][1]))
            except Exception as error:
                self._give_up(error)
        selector = selector or Selector(0, Resolved(), self._faults, self._positions)
        self._on_change(selector.profile)
        return selector

    def _selector_of(self, version: int, content: bytes) -> Selector:
        resolved = msgspec.msgpack.decode(content, type=Resolved)
        return Selector(version, resolved, self._faults, self._positions)

    def _give_up(self, error: Exception) -> None:
        self._failed(self._kept[-1][0], error)
        self._kept, self._worked = self._kept[:-1], True
        self._spool.add([], {"profiles": self._kept})

    def _failed(self, version: int, error: Exception) -> None:
        self._error = f"profile {version} failed: {str(error) or type(error).__name__}"[:200]
        self._counters.add("profile_errors")
        log.error("%s; the last good one stays in force", self._error)
