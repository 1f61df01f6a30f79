"""Simulated ECUs, and an ELM327 in front of them."""
