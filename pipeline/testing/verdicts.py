"""What came of testing one spec."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"  # the run failed, or an expectation does not hold
    INVALID = "invalid"  # the spec, a kernel or an input is wrong
    SKIPPED = "skipped"  # this machine, or this command line, cannot run it
    UNCHECKED = "unchecked"  # it ran, but expects nothing


@dataclass(frozen=True, slots=True)
class Verdict:
    name: str
    status: Status
    reason: str  # one line
    details: str = ""
    seconds: float = 0.0
