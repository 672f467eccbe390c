"""The names of one spec: its params, buffers and variables."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

from pipeline.frontend.resolve.context.definitions import Definitions
from pipeline.frontend.resolve.context.findings import SpecFindings
from pipeline.frontend.resolve.context.flow import FlowState
from pipeline.frontend.spec.loading import LoadedSpec
from pipeline.frontend.spec.positions import SpecPlace


class Namespace:
    def __init__(self, loaded: LoadedSpec, flow: FlowState, definitions: Definitions, findings: SpecFindings) -> None:
        self.used: set[str] = set()
        self.assigned: dict[str, SpecPlace] = {}  # buffers that a statement declared
        self.columns: dict[str, tuple[str, ...]] = {}  # that used specs have given to buffers
        self.row_variables: dict[str, str] = {}  # these hold the row counts that used specs give to buffers
        self.lost: set[str] = set()  # names that a task with a mistake may have declared
        self.has_lost_section = not loaded.damaged.isdisjoint({("params",), ("buffers",), ("kernels",), ("batch",)})
        self._spec = loaded.spec
        self._flow = flow
        self._definitions = definitions
        self._findings = findings

    def is_buffer(self, name: str) -> bool:
        return name in self._spec.buffers or name in self.assigned

    def kind_of(self, name: str) -> str | None:
        if name in self._flow.variables and not self._definitions.busy:
            return "loop index" if name in self._flow.indices else "variable"
        return "param" if name in self._spec.params else "buffer" if self.is_buffer(name) else None

    def __iter__(self) -> Iterator[str]:
        return chain(self._spec.params, self._spec.buffers, self.assigned, self._flow.variables)

    def may_be_lost(self, name: str) -> bool:
        """Whether a mistake, or a task that is switched off, may have taken the name's declaration with it."""
        is_lost = name in self.lost or self.has_lost_section
        self._findings.incomplete |= is_lost and not self._findings.never_runs
        return is_lost
