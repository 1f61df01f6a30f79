"""The gateway's program: sources, clock, spool and uplink."""

# The build reads it from here, since asking importlib.metadata would cost a gateway 1 MB.
__version__ = "0.1.0"
