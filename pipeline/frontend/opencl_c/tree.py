"""Function bodies as plain data, which the analyses walk without libclang."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from pipeline.diagnostics import Location

Kind = Literal[
    # Expressions. A "cast" is written or implied; reading a variable or an element is an implied one.
    "constant", "variable", "cast", "reinterpret", "unary", "binary", "assign", "step", "choice",
    "dereference", "address", "subscript", "member", "lanes", "call", "list", "statements",
    # Statements. "exit" is a goto.
    "block", "declare", "if", "for", "while", "do", "switch", "label",
    "return", "exit", "break", "continue",
    # What no analysis understands. They must assume the worst of it.
    "assembly", "closure", "other",
]  # fmt: skip
Category = Literal["integer", "bool", "pointer", "array", "vector", "void", "other"]


@dataclass(frozen=True, slots=True)
class CType:
    """As much of a C type as addresses and indices depend on."""

    category: Category
    size: int = 0  # of the bytes that hold the value: a 3-vector's fourth lane is left out
    signed: bool = False
    stride: int = 0  # of what a pointer or an array holds
    padded: bool = False  # assigning it may leave some of `size` bytes as they were

    @property
    def is_address(self) -> bool:
        return self.category in ("pointer", "array")


@dataclass(eq=False, slots=True)
class Variable:
    name: str
    type: CType
    private: bool  # each call by each work-item has its own, and only code that names it can reach it
    in_local_memory: bool = False
    uses: list[Node] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Node:
    """An expression or a statement. Parentheses are gone."""

    kind: Kind
    type: CType
    parent: Node | None = None
    children: list[Node] = field(default_factory=list)
    text: str = ""  # an operator (for "assign", the one before "="), or a called function's name
    value: int | None = None  # a constant, or a member's byte offset
    variable: Variable | None = None
    callee: Function | None = None  # None for a built-in function
    location: Location | None = None

    def walk(self) -> Iterator[Node]:
        """This node and all below it, to any depth."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(node.children)


@dataclass(eq=False, slots=True)
class Function:
    name: str
    parameters: list[Variable] = field(default_factory=list)
    body: Node | None = None  # None where the source only declares it


def reachable(function: Function) -> Iterator[Function]:
    """`function` and all that it calls, directly or not."""
    found = [function]
    for current in found:
        yield current
        for node in current.body.walk() if current.body else ():
            if node.callee and node.callee not in found:
                found.append(node.callee)
