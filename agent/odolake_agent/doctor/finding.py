"""What a check found."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum


class Result(StrEnum):
    OK = "ok"
    WARN = "warn"  # may be as it should be, as a silent bus is with the ignition off
    FAIL = "fail"
    SKIP = "skip"


@dataclass(frozen=True)
class Finding:
    check: str
    result: Result
    found: str
    remedy: str = ""


def failure(check: str, message: str, remedy: str) -> Finding:
    """Of an error's message, which may end in a remedy of its own."""
    found, own, rest = message.rpartition("; check ")
    return Finding(
        check, Result.FAIL, found if own else message, f"check {rest}" if own else remedy
    )


def describe(findings: Sequence[Finding]) -> str:
    lines = []
    for each in findings:
        result = each.result.upper() if each.remedy else each.result
        lines.append(f"{result:4}  {each.check:7}  {each.found}")
        if each.remedy:
            lines.append(f"{'':15}remedy: {each.remedy}")
    return "\n".join(lines)
