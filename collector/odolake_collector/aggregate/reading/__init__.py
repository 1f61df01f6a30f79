"""From the files of `signals` to one vehicle's streams, positions, speed and motion."""
