"""The parts of a graph, as they are gathered."""

from __future__ import annotations

import itertools
from collections import Counter

from pipeline.diagnostics import Place
from pipeline.ir.graph import Buffer, BufferRole, Data, Program, VariableRole
from pipeline.ir.operations import Check, Operation
from pipeline.ir.views import View
from pipeline.support.dtypes import ElementType, Shape


class GraphDraft:
    def __init__(self, mark: str = "") -> None:
        """`mark` sets its names apart from those of another draft."""
        self._mark = mark
        self.buffers: dict[str, Buffer] = {}
        self.programs: dict[str, Program] = {}
        self.data: dict[str, Data] = {}
        self.constants: list[Operation] = []  # uploads and zeros that come once, before every task
        self.checks: list[Check] = []  # these come after every task
        self.variable_roles: dict[str, VariableRole] = {}
        self.short_names: dict[str, str] = {}
        # Buffers whose `.spacing` was taken from others: those, whether for their shape, and where it was asked for.
        self.guessed_spacings: dict[str, tuple[tuple[str, ...], bool, Place]] = {}
        self._numbers = itertools.count(1)
        self._taken: Counter[str] = Counter()

    def unique_name(self, name: str) -> str:
        """The name, with a number from the second time that it is asked for."""
        self._taken[name] += 1
        return name if self._taken[name] == 1 else f"{name}_{self._taken[name]}"

    def fresh(self, role: VariableRole) -> str:
        """A variable's name that no spec can hold."""
        name = f"${role}{self._mark}{next(self._numbers)}"
        self.variable_roles[name] = role
        return name

    def temporary(self, role: BufferRole, element: ElementType, shape: Shape, place: Place) -> View:
        buffer = Buffer(f"${role}{self._mark}{next(self._numbers)}", element, shape, place, role=role)
        self.buffers[buffer.name] = buffer
        return buffer.view
