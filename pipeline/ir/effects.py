"""A kernel's body, reduced to the memory accesses whose addresses follow from its launch.

It is an under-approximation: what is listed does happen, and more may happen besides.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

from pipeline.diagnostics import Location

RANGE_AXES = 3  # axes 0 to 2 are the global id; each enclosing `Loop` adds one for its pass


@dataclass(frozen=True, slots=True)
class Term:
    """An integer expression with C's meaning, in a type of `bits` bits (0: unbounded).

    `operator` is one of:

    - a leaf: "constant" (`value`), "argument" (`name`), "axis", "size" or "offset" (of axis `value`),
      or any other word for a value that the launch does not fix;
    - a C operator, "?:", "min" or "max";
    - "convert", which wraps around, or "fit", which has no value unless its operand fits the type.
    """

    operator: str
    operands: tuple[Term, ...] = ()
    bits: int = 0
    signed: bool = True
    value: int = 0
    name: str = ""
    weight: int = 1  # how many terms it is made of


@dataclass(frozen=True, slots=True)
class Touch:
    """A read or write of `size` bytes, or if `partial` of some of them, at byte `offset` of an argument."""

    parameter: str
    offset: Term
    size: int
    writes: bool
    partial: bool
    location: Location


@dataclass(frozen=True, slots=True)
class Branch:
    condition: Term
    then: tuple[Effect, ...]
    otherwise: tuple[Effect, ...]


@dataclass(frozen=True, slots=True)
class Loop:
    """Runs `body` for pass 0, 1, ... while `counter < limit`. Nothing in the body leaves it early."""

    counter: Term
    limit: Term
    body: tuple[Effect, ...]


@dataclass(frozen=True, slots=True)
class Stop:
    """The work-item may end here, or go where it cannot be followed."""


Effect: TypeAlias = Touch | Branch | Loop | Stop


@dataclass(frozen=True, slots=True, eq=False)
class Footprint:
    """Compared by identity, which makes it a cheap key for what is worked out from it."""

    effects: tuple[Effect, ...]
    arguments: tuple[str, ...]  # the scalar arguments that the effects depend on


def all_effects(effects: tuple[Effect, ...]) -> Iterator[Effect]:
    """`effects`, and those nested in them."""
    for effect in effects:
        yield effect
        if isinstance(effect, Branch):
            yield from all_effects(effect.then + effect.otherwise)
        elif isinstance(effect, Loop):
            yield from all_effects(effect.body)
