"""What an operator sees of a running collector: metrics, health and readiness."""
