"""The passes of a loop, and the items of a batch, on which values that depend on them are tried before the run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

Sample: TypeAlias = dict[str, Any]

_MOST_CORNERS = 8
_MOST_INNER = 24
_SHORT = 16
INNER = "$inner"  # marks a sample in which some index is at neither end


def _inner_values(values: Sequence[Any]) -> Sequence[Any]:
    """Of the values between the ends: all if they are few, and else those most likely to be at fault."""
    if not values[_SHORT:]:
        return values[1:-1]
    # A `when` often leaves out one end, and a list need not be sorted.
    likely = [values[1], values[-2]]
    if not isinstance(values, range) and all(isinstance(value, int | float) for value in values):
        likely += [min(values), max(values)]
    return likely


def inner_samples(others: Sample, index: str, values: Sequence[Any]) -> list[Sample]:
    return [{**others, index: value, INNER: True} for value in _inner_values(values)]


def thinned(samples: list[Sample]) -> list[Sample]:
    """Few enough for nested loops, the corners first."""
    corners = [sample for sample in samples if INNER not in sample]
    inner = [sample for sample in samples if INNER in sample]
    return _both_ends(corners, _MOST_CORNERS) + _both_ends(inner, _MOST_INNER)


def item_samples(keys: Mapping[str, Sequence[Any]]) -> list[Sample]:
    first, last = ({name: values[end] for name, values in keys.items()} for end in (0, -1))
    return thinned([first, last, *(one for name, values in keys.items() for one in inner_samples(first, name, values))])


def _both_ends(samples: list[Sample], most: int) -> list[Sample]:
    return samples if len(samples) <= most else samples[: most // 2] + samples[-most // 2 :]
