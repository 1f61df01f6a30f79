"""ASAM MDF 4 bus logs, as CANedge, Vector's tools, asammdf and python-can write them."""

from odolake_dbc.logs.mf4.read import probe

__all__ = ["probe"]
