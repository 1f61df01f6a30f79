"""What the collectors have taken and refused. Kept in the vault, because it names devices."""

import logging
import threading
import time
from collections import Counter
from functools import partial

import msgspec

from odolake_collector.storage import Store
from odolake_collector.vault import Vault
from odolake_dbc.series import Tally
from odolake_wire.errors import OdolakeError
from odolake_wire.frames import format_id
from odolake_wire.messages import Report
from odolake_wire.topics import Address

log = logging.getLogger(__name__)

KEY = "status.json"
_MOST_NAMES = 500  # of unknown ids and of wide signals: the most frequent stay


class Contact(msgspec.Struct, array_like=True):
    time_s: int
    backlog: int  # batches in the spool when the last one was sent, less those settled since
    key_id: int
    bytes_received: int
    report: Report | None = None


class Status(msgspec.Struct):
    totals: dict[str, int] = {}
    refused: dict[str, int] = {}  # messages by reason
    skipped: dict[str, int] = {}  # values by reason
    unknown_ids: dict[str, int] = {}  # frames by "BUS ID"
    too_wide: dict[str, int] = {}  # values by MESSAGE.SIGNAL
    contacts: dict[str, Contact] = {}

    def add(self, other: "Status") -> None:
        for name in ("totals", "refused", "skipped", "unknown_ids", "too_wide"):
            if getattr(other, name):
                summed = Counter(getattr(self, name)) + Counter(getattr(other, name))
                setattr(self, name, dict(summed.most_common(_MOST_NAMES)))
        for device, contact in other.contacts.items():
            self.note(device, contact)

    def note(self, device: str, new: Contact) -> None:
        if old := self.contacts.get(device):
            latest, size = old if old.time_s > new.time_s else new, old.bytes_received
            report = latest.report or new.report or old.report
            new = Contact(
                latest.time_s, latest.backlog, latest.key_id, size + new.bytes_received, report
            )
        self.contacts[device] = new


def read_status(store: Store) -> Status:
    """Of a tenant's documents, or of the vault's root for messages that name no tenant of ours."""
    return _decoded(store.get(KEY))


def forget_contact(store: Store, device: str) -> None:
    def without(content: bytes | None) -> bytes:
        status = _decoded(content)
        status.contacts.pop(device, None)
        return msgspec.json.encode(status)

    store.update(KEY, without)


class Counts:
    """Gathers from any thread; `save` adds what has gathered to the stored status."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._unsaved: dict[str | None, Status] = {}
        self._last: dict[Address, Contact] = {}

    def refused(self, tenant: str | None, reason: str) -> None:
        self._add(tenant, Status(refused={str(reason): 1}))

    def heard(
        self, address: Address, size: int, backlog: int, key_id: int, report: Report | None = None
    ) -> None:
        contact = Contact(int(time.time()), backlog, key_id, size, report)
        self._note(address, contact)

    def settled(self, address: Address, batches: int) -> None:
        if last := self._last.get(address):
            contact = Contact(last.time_s, max(last.backlog - batches, 0), last.key_id, 0)
            self._note(address, contact)

    def took(self, tenant: str, totals: dict[str, int], tally: Tally) -> None:
        unknown = {f"{bus} {format_id(can_id)}": n for (bus, can_id), n in tally.unknown.items()}
        self._add(tenant, Status(totals, {}, dict(tally.skipped), unknown, dict(tally.too_wide)))

    def turn_ended(self, tenant: str, took_s: float, failed: bool) -> None:
        """Of interest to metrics only."""

    def save(self, vault: Vault) -> dict[str | None, Status]:
        """Returns what it added. What the vault will not take waits for the next time."""
        with self._lock:
            saving, self._unsaved = self._unsaved, {}
        saved = {}
        for tenant, status in saving.items():
            try:
                if tenant is None or vault.find_tenant(tenant):
                    store = vault.store if tenant is None else vault.documents(tenant)
                    store.update(KEY, partial(_added, status))
                saved[tenant] = status
            except (OdolakeError, OSError, msgspec.DecodeError) as error:
                log.error("%s: cannot save its status: %s", tenant or "unknown tenant", error)
                self._add(tenant, status)
        return saved

    def _add(self, tenant: str | None, status: Status) -> None:
        with self._lock:
            self._unsaved.setdefault(tenant, Status()).add(status)

    def _note(self, address: Address, contact: Contact) -> None:
        with self._lock:
            self._last[address] = contact
            if address.tenant not in self._unsaved:
                self._unsaved[address.tenant] = Status()
            self._unsaved[address.tenant].note(address.device, contact)


def _decoded(content: bytes | None) -> Status:
    return msgspec.json.decode(content, type=Status) if content else Status()


def _added(addition: Status, content: bytes | None) -> bytes:
    status = _decoded(content)
    status.add(addition)
    return msgspec.json.encode(status)
