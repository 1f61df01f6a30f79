"""Simulated vehicles, adapters and links that speak the real bytes."""
