"""Whose a batch's data is. That is settled by the data's time, never by its arrival."""

import datetime as dt
from dataclasses import dataclass, replace
from itertools import pairwise

from odolake_collector.lake.table import DAY_US
from odolake_collector.vault import Device, Tenant, Vehicle
from odolake_wire.batch import Batch


@dataclass(frozen=True)
class Piece:
    """Dated data of one vehicle under one owner; nearly always a whole batch."""

    batch: Batch
    device: Device
    vehicle: Vehicle
    stream: str  # as the lake names it
    first_us: int
    last_us: int
    estimated: bool = False


class NewVinError(Exception):
    """The vault has to learn this VIN before its data can be stored."""

    def __init__(self, time_us: int, vin: str) -> None:
        self.time_us, self.vin = time_us, vin


def pieces_of(
    batch: Batch, tenant: Tenant, device: Device, stream: str, estimated: bool = False
) -> list[Piece]:
    """Cuts at changes of owner, and leaves out what was erased or is past retention."""
    if not len(batch):
        return []
    first_us, last_us = batch.span_us()
    gone = periods_gone(tenant, device, batch.vin)
    edges = {vehicle.owned_from_us for vehicle in device.vehicles}.union(*gone)
    cuts = sorted(edge for edge in edges if first_us < edge <= last_us)
    pieces = []
    for start_us, end_us in pairwise([first_us, *cuts, last_us + 1]):
        part = between(batch, start_us, end_us) if cuts else batch
        if not len(part) or any(since <= start_us < until for since, until in gone):
            continue
        vehicle = device.vehicle_at(start_us, batch.vin)
        if vehicle is None:
            raise NewVinError(start_us, batch.vin or "")
        pieces.append(Piece(part, device, vehicle, stream, start_us, end_us - 1, estimated))
    return pieces


def periods_gone(tenant: Tenant, device: Device, vin: str | None) -> list[tuple[int, int]]:
    periods = [
        (tombstone.from_us, tombstone.to_us)
        for tombstone in device.tombstones
        if tombstone.vin_hash in (None, tenant.hash("vin", vin) if vin else "")
    ]
    if tenant.frozen_before:
        periods.append((0, (tenant.frozen_before - dt.date(1970, 1, 1)).days * DAY_US))
    return periods


def between(batch: Batch, start_us: int, end_us: int) -> Batch:
    frames, samples = batch.frames, batch.samples
    return replace(
        batch,
        frames=frames.take((frames.time_us >= start_us) & (frames.time_us < end_us)),
        samples=samples.take((samples.time_us >= start_us) & (samples.time_us < end_us)),
    )
