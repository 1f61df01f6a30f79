"""A Mosquitto of our own: its certificate authority and its configuration."""
