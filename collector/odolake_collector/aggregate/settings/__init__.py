"""The files that users give: checking them, and keeping them in the vault."""
