"""Amounts of memory, as users write them."""

from __future__ import annotations

import re
from numbers import Real

from pipeline.diagnostics import SpecError

_AMOUNT = re.compile(r"\s*(\d{1,20}(?:\.\d+)?)\s*([KMGT])(iB?|B)?\s*", re.IGNORECASE)


def bytes_in(text: str) -> int | None:
    """None unless it is a number and a unit, as in "2GiB" or "1.5 GB". "2G" is 2 GiB, as to Docker and Slurm."""
    match = _AMOUNT.fullmatch(text)
    if match is None:
        return None
    base = 1000 if match[3] in ("B", "b") else 1024
    return int(float(match[1]) * base ** (1 + "KMGT".index(match[2].upper())))


def memory_limit_of(given: object, name: str) -> int | None:
    """`name` is the option's or the argument's."""
    if given is None:
        return None
    nbytes = (int(given) if given.strip().isdecimal() else bytes_in(given)) if isinstance(given, str) else given
    if isinstance(nbytes, bool) or not isinstance(nbytes, Real) or not 1 <= float(nbytes) < 2**63:
        raise SpecError(
            f"{name} is {given!r}, which is no amount of memory\n  help: give bytes, or write 2GiB or 500MB"
        )
    return int(float(nbytes))
