"""What the vehicle and the collector agree on: batches, seals, topics and acknowledgements."""
