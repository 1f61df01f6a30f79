"""What signals mean, told from their names, units and sizes."""
