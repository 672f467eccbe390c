"""How much a folded loop does in one launch, and whether the host would be faster after all.

Work is counted in the microseconds that the host would need only to submit it.
"""

from __future__ import annotations

_LAUNCH_MICROSECONDS = 25_000  # short enough for Ctrl-C, time limits and a display's watchdog
_LARGEST_BUDGET = 1 << 30
_ROUND_TRIP = 200
_SLOW_LAUNCHES, _LOST_MICROSECONDS = 3, 3000  # both must be met, since one launch may be slow by chance


class Pace:
    def __init__(self, may_be_slower: bool, fills_the_device: bool = False) -> None:
        self.budget = 1  # one pass, until its time is known
        self.is_too_slow = False
        self._may_be_slower = may_be_slower
        # Launches from the host leave gaps on the device, which a fold that uses all of it still saves.
        self._tolerance = 1.5 if fills_the_device else 1.0
        self._losses: list[float] = []  # of the latest launches, while each was slower than the host
        self._rest, self._next_rest = 0, 16  # executions of the loop that are left to the host

    def is_worth_trying(self) -> bool:
        """Asked once for each execution of the loop."""
        self._rest = max(0, self._rest - 1)
        self.is_too_slow = self._rest > 0
        return not self.is_too_slow

    def note(self, work: int, seconds: float) -> None:
        taken = max(1.0, seconds * 1e6)
        wanted = int(work * min(_LAUNCH_MICROSECONDS, 16 * taken + 1000) / taken)
        # A launch that ended early says that more would fit only if it was short.
        is_cut_short = work < self.budget and taken < _LAUNCH_MICROSECONDS
        self.budget = min(_LARGEST_BUDGET, max(1, wanted, self.budget * is_cut_short))
        loss = taken - work * self._tolerance - _ROUND_TRIP
        self._losses = [*self._losses, loss] if loss > 0 and self._may_be_slower else []
        if len(self._losses) >= _SLOW_LAUNCHES and sum(self._losses[1:]) > _LOST_MICROSECONDS:
            self.is_too_slow, self._losses = True, []
            self._rest, self._next_rest = self._next_rest, 4 * self._next_rest
