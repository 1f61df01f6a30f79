"""Makes the agent a systemd service: what to write is planned first, and then applied."""
