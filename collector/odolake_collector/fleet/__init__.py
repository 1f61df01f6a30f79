"""Setting up tenants and devices."""
