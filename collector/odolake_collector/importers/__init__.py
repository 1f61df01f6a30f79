"""From files that users already have to committed rows."""
