"""From CAN logs and frames to named values."""
