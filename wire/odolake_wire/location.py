"""What a tenant keeps of positions: the centre of their H3 cell, all of them, or nothing."""

from typing import Literal

Location = Literal["coarse", "exact", "none"]
