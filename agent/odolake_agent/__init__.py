"""The gateway's program: sources, clock, spool and uplink."""

__version__ = "0.1.0"  # as in pyproject.toml; asking importlib.metadata costs a gateway 1 MB
