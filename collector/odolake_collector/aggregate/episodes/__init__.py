"""`faults`, `events` and `visits`, each joined from the `spells` of single days."""
