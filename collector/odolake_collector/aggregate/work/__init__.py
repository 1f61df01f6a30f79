"""The parts of a run: what it starts from, what is stale, and the tasks that redo it."""
