"""Params that change from run to run. Each number in one is a host variable, so that one plan serves every value."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pipeline.expr.values import HostVariable, Value, fold, kind_of


def as_variables(name: str, value: Any) -> Value:
    if isinstance(value, tuple):
        return fold("list", *(as_variables(f"{name}[{at}]", item) for at, item in enumerate(value)))
    return HostVariable(name, kind_of(value))


def variable_values(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, tuple):
        for at, item in enumerate(value):
            yield from variable_values(f"{name}[{at}]", item)
    else:
        yield name, value
