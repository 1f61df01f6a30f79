"""Names as words, however their authors joined them."""

import re
from functools import lru_cache

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")


@lru_cache(maxsize=65536)
def words(name: str) -> tuple[str, ...]:
    """`GPSLatitude04F` is gps, latitude, 04, f."""
    return tuple(word.lower() for word in _WORD.findall(name.replace("SoC", "SOC")))


def vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())
