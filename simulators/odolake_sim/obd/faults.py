"""The ways in which clones fall short of a real ELM327."""

from enum import StrEnum


class Fault(StrEnum):
    COUNT_UNKNOWN = "count-unknown"  # `?` to a request that ends in a count of replies
    COUNT_NO_DATA = "count-no-data"  # `NO DATA` to it
    FIRST_PID_ONLY = "first-pid-only"  # of several PIDs in a request, it sends the first
    SHORT_REQUESTS = "short-requests"  # `?` to more than three PIDs
    NO_MONITOR = "no-monitor"  # `OK` to ATMA, and no frames
    KEEPS_SPACES = "keeps-spaces"  # `?` to ATS0
    FIXED_TIMING = "fixed-timing"  # `?` to ATAT1 and ATAT2, and it always waits in full
    NO_VOLTAGE = "no-voltage"  # `?` to ATRV
    NOISY_BANNER = "noisy-banner"  # the byte 0xFC before its name
    EXTRA_PROMPT = "extra-prompt"  # it answers ATE0 twice
