"""The gateway's program: sources, clock, spool and uplink."""
