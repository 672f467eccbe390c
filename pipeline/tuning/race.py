"""Find the fastest of several candidates. They are timed in turns, so that drift and noise fall on all alike."""

from __future__ import annotations

import random
from collections.abc import Callable, Hashable, Sequence
from statistics import median
from typing import TypeVar

ROUNDS = 15
LEAST_ROUNDS = 3
_HEAT_ROUNDS, _FINALISTS = 5, 8  # shorter rounds leave the machine less time to change between two turns
_LEAST_GAIN = 0.01
_SHARE_OF_WINS = 0.75

_T = TypeVar("_T", bound=Hashable)


def race(
    holder: _T, challengers: Sequence[_T], time: Callable[[_T], float | None], goes_on: Callable[[int], bool]
) -> tuple[_T, dict[_T, list[float]]]:
    """The winner, and everyone's times. `holder` keeps its place unless it is clearly beaten.

    `time` gives None for a challenger that fails. `goes_on` is asked before each turn, with the rounds completed.
    """
    times: dict[_T, list[float]] = {candidate: [] for candidate in (holder, *challengers)}
    running, order = list(times), random.Random(0)
    for rounds in range(ROUNDS):
        for candidate in order.sample(running, len(running)):
            if not goes_on(rounds):
                return _winner(holder, running, times), times
            if (seconds := time(candidate)) is None:
                running.remove(candidate)
                del times[candidate]
            else:
                times[candidate].append(seconds)
        # Noise only ever adds time, so one whose best is behind the leader's median is slower.
        cut = min(median(times[candidate]) for candidate in running) * (1 + 2 / (rounds + 1) ** 2)
        is_early = rounds + 1 < LEAST_ROUNDS
        running = [each for each in running if min(times[each]) <= cut or (each == holder and is_early)]
        if rounds + 1 == _HEAT_ROUNDS:
            finalists = sorted(running, key=lambda candidate: median(times[candidate]))[:_FINALISTS]
            running = [each for each in running if each in finalists or each == holder]
        if len(running) == 1 and not is_early:
            break
    return _winner(holder, running, times), times


def _winner(holder: _T, running: list[_T], times: dict[_T, list[float]]) -> _T:
    better = [
        each for each in running if each != holder and (holder not in running or _beats(times[each], times[holder]))
    ]
    return min(better, key=lambda candidate: median(times[candidate]), default=holder)


def _beats(challenger: list[float], holder: list[float]) -> bool:
    ratios = [mine / theirs for mine, theirs in zip(challenger, holder, strict=False)]
    wins = sum(ratio < 1 for ratio in ratios)
    return len(ratios) >= LEAST_ROUNDS and median(ratios) < 1 - _LEAST_GAIN and wins >= _SHARE_OF_WINS * len(ratios)
