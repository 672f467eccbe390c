"""What is known at one point of a kernel, and how two such states join."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from pipeline.ir.footprints.accesses import ControlPath, Storage
from pipeline.ir.footprints.trace.symbolic import ExpressionPool
from pipeline.ir.kernel import nodes as ir


class Address(NamedTuple):
    """Byte `offset` of each storage, under its condition. One into a private scalar or struct has no storage."""

    storages: dict[Storage, ir.Expr]
    offset: ir.Expr


# A vector of integers is its lanes. None is any other value, and a pointer that may point anywhere.
Symbolic: TypeAlias = "ir.Expr | Address | list[ir.Expr] | None"


class TraceState(NamedTuple):
    path: ControlPath
    values: dict[ir.Variable, Symbolic]


def narrowed(pool: ExpressionPool, state: TraceState | None, condition: ir.Expr) -> TraceState | None:
    """A copy for the code that runs if `condition` holds. None is the state of code that is never reached."""
    if state is None or condition is pool.false:
        return None
    return TraceState(state.path if condition is pool.true else (*state.path, condition), dict(state.values))


def joined(pool: ExpressionPool, *states: TraceState | None) -> TraceState | None:
    """Of states within the same loops, no two of which are reached together."""
    result = None
    for state in reversed(states):
        result = _joined_pair(pool, state, result) if state and result else state or result
    return result


def conditions_after(pool: ExpressionPool, path: ControlPath, count: int) -> ir.Expr:
    return pool.all_of(step for step in path[count:] if isinstance(step, ir.Expr))


def _joined_pair(pool: ExpressionPool, one: TraceState, other: TraceState) -> TraceState:
    shared = 0
    while shared < min(len(one.path), len(other.path)) and one.path[shared] is other.path[shared]:
        shared += 1
    condition = conditions_after(pool, one.path, shared)
    reached = pool.either(condition, conditions_after(pool, other.path, shared))
    values = {
        variable: chosen(pool, condition, value, other.values[variable])
        for variable, value in one.values.items()
        if variable in other.values
    }
    return TraceState(one.path[:shared] + (() if reached is pool.true else (reached,)), values)


def chosen(pool: ExpressionPool, condition: ir.Expr, then: Symbolic, otherwise: Symbolic) -> Symbolic:
    if then is otherwise:
        return then
    if isinstance(then, ir.Expr) and isinstance(otherwise, ir.Expr):
        return pool.choice(condition, then, otherwise)
    if isinstance(then, list) and isinstance(otherwise, list):
        return [pool.choice(condition, *lanes) for lanes in zip(then, otherwise, strict=True)]
    if not (isinstance(then, Address) and isinstance(otherwise, Address)):
        return None
    storages = {}
    for storage in then.storages | otherwise.storages:
        first, second = (side.storages.get(storage, pool.false) for side in (then, otherwise))
        sides = pool.all_of([condition, first]), pool.all_of([pool.negation(condition), second])
        storages[storage] = first if first is second else pool.either(*sides)
    return Address(storages, pool.choice(condition, then.offset, otherwise.offset))
