"""One tenant's vault records, held in memory so that a batch costs no read."""

import threading
from collections.abc import Mapping

from odolake_collector.ingest.pieces import NewVinError, Piece, pieces_of
from odolake_collector.vault import Device, Tenant, Vault
from odolake_wire.batch import Batch


class Directory:
    def __init__(self, vault: Vault, tenant: Tenant) -> None:
        self.tenant = tenant
        self.devices: dict[str, Device] = {}
        self._vault = vault
        self._epochs: dict[int, object] = {}
        self._loading = threading.Lock()  # or a slow, older read could replace a newer one

    def refresh(self) -> None:
        with self._loading:
            tenant = self._vault.find_tenant(self.tenant.name)
            devices = self._vault.devices(tenant.name) if tenant else []
            self.tenant = tenant or self.tenant
            self.devices = {device.name: device for device in devices}

    def look_up(self, name: str) -> None:
        with self._loading:
            if device := self._vault.find_device(self.tenant.name, name):
                self.devices[name] = device

    def follow(self, epochs: Mapping[int, object]) -> None:
        """Reads the vault again if the ledger says that it has changed, as it does on erasure."""
        if any(self._epochs.get(shard) != epoch for shard, epoch in epochs.items()):
            self.refresh()
            self._epochs |= epochs

    def pieces(self, name: str, batch: Batch, stream: str, estimated: bool = False) -> list[Piece]:
        """Enters a VIN in the vault when it is first seen."""
        while True:
            try:
                return pieces_of(batch, self.tenant, self.devices[name], stream, estimated)
            except NewVinError as new:
                self._learn(name, new.time_us, new.vin)

    def _learn(self, name: str, time_us: int, vin: str) -> None:
        self._vault.update_device(self.tenant.name, name, lambda d: d.with_vin(time_us, vin))
        self.look_up(name)
