"""Tenants, keys, pseudonyms and DBCs, kept apart from the lake."""

from odolake_collector.vault.records import DbcUse, Device, NamedSignal, Tenant, Vehicle
from odolake_collector.vault.vault import Vault

__all__ = ["DbcUse", "Device", "NamedSignal", "Tenant", "Vault", "Vehicle"]
