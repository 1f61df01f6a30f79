"""`tripsummary`, as CSS Electronics' aggregations.json asks for it."""
