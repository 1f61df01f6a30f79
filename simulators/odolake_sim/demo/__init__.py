"""`odolake-sim demo`: a simulated fleet through real processes, checked against its truth."""
