"""Which vehicle the data is from, when the gateway may have been moved to another."""

from collections.abc import Iterator
from dataclasses import replace

from odolake_agent.packer import Packer
from odolake_agent.spool.entry import Entry, Priority
from odolake_agent.spool.spool import Spool
from odolake_wire.batch import Batch
from odolake_wire.codec import pack, unpack

VIN_WAIT_US = 60_000_000  # of the vehicle being awake; a slow K-line needs about a third of it


class Vehicle:
    """Batches carry the remembered VIN from the start, but are held in the spool until the vehicle
    confirms it. If it gives another, or none in time, they are packed again to say so."""

    def __init__(self, spool: Spool, reads_vin: bool) -> None:
        self._spool = spool
        self._vin: str | None = spool.note("vin") if reads_vin else None
        self._packers = _packers()
        self._nameless = Packer(priority=Priority.URGENT)
        self._holding = self._vin is not None
        self._releasing = not self._holding
        self._waited_us = 0

    @property
    def confirmed(self) -> bool:
        return self._vin is not None and not self._holding

    def entries(self, priority: Priority, batch: Batch, of_gateway: bool) -> Iterator[Entry]:
        """A batch that tells of the gateway alone, such as a heartbeat, waits for no VIN."""
        if self._holding and of_gateway:
            yield from self._nameless.entries(batch)
            return
        for entry in self._packers[priority].entries(replace(batch, vin=self._vin)):
            yield replace(entry, held=self._holding)

    def follow(self, heard: str | None, awake_us: int) -> None:
        """`awake_us` is how long the vehicle has been awake since the last call."""
        if heard is not None:
            if heard != self._vin:
                self._change_to(heard)
            self._releasing |= self._holding
            self._holding = False
        elif self._holding:
            self._waited_us += awake_us
            if self._waited_us > VIN_WAIT_US:
                self._change_to(None)
                self._holding, self._releasing = False, True
        elif self.confirmed:  # no longer
            self._renumber()
            self._holding, self._waited_us = True, 0
        if self._releasing and not self._holding:
            self._release()

    def _change_to(self, vin: str | None) -> None:
        if self._holding or self._vin is None:  # still the vehicle that the open transfers began in
            self._renumber()
        else:
            self._packers = _packers()
        self._vin = vin
        if vin is not None:
            self._spool.add([], {"vin": vin})

    def _renumber(self) -> None:
        for packer in self._packers:
            packer.renumber()

    def _release(self) -> None:
        while keys := self._spool.held(32):
            entries = [self._relabelled(entry) for key in keys if (entry := self._spool.get(key))]
            self._spool.add(entries)
            if keys == self._spool.held(32):  # the card takes no changes; try again later
                return
        self._releasing = False

    def _relabelled(self, entry: Entry) -> Entry:
        batch = unpack(entry.packed)
        packed = entry.packed if batch.vin == self._vin else pack(replace(batch, vin=self._vin))
        return replace(entry, packed=packed, held=False)


def _packers() -> list[Packer]:
    return [Packer(priority=priority) for priority in Priority]
