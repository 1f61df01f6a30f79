"""Profiles from afar: resolved for each device, kept in the vault, and offered until taken."""
