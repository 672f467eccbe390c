"""Build; if the driver shows a limit, note it and try again."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

Made = TypeVar("Made")


class DriverLimits(NamedTuple):
    """What only a build can show. Each field is one cause to try again, and is empty where there is none."""

    groups: Mapping[str, int] = {}  # by device: the most work-items to plan a group for

    def tightened(self, shown: DriverLimits) -> DriverLimits:
        lower = {device: min(most, self.groups.get(device, most)) for device, most in shown.groups.items()}
        return DriverLimits({**self.groups, **lower})


NO_LIMITS = DriverLimits()


def until_it_fits(
    attempt: Callable[[DriverLimits], tuple[Made, DriverLimits]], known: DriverLimits = NO_LIMITS
) -> tuple[Made, DriverLimits]:
    """What fits, and the limits that it was made within. `attempt` gives what it made, and the limits that this breaks.

    If it breaks only limits that it was given, nothing will mend it. Then the first attempt stands, since its problem
    is the one to tell. Limits only tighten, so the loop ends.
    """
    first, broken = attempt(known)
    made, noted = first, known
    while any(broken):
        tighter = noted.tightened(broken)
        if tighter == noted:
            return first, known
        noted = tighter
        made, broken = attempt(noted)
    return made, noted
