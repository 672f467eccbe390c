"""The account of each item of a batch."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from pipeline import formats
from pipeline.batch.assignment import Assignment
from pipeline.batch.opening import input_header, resolve_for
from pipeline.diagnostics import Problem
from pipeline.engine.job import tuning_path
from pipeline.formats import DataPath
from pipeline.formats.registry import can_name_other_files
from pipeline.frontend.resolve import Machine
from pipeline.frontend.spec import models
from pipeline.frontend.spec.loading import load_spec
from pipeline.ir.account import Account, files_of
from pipeline.ir.batch import Item
from pipeline.ir.graph import Graph

_COMPUTED_INCLUDE = re.compile(rb"#\s*include\s+[A-Za-z_]")


class Accounts:
    """An item's account is that of its plan, with the item's own inputs and outputs."""

    def __init__(self, assignment: Assignment, graph: Graph, machine: Machine) -> None:
        self.assignment = assignment
        self.shared = self._of_plan(graph)
        self.plans = [self.shared]
        self._plan_of: dict[str, Account] = {}  # by item, where it is not the shared one
        self._behind = cache(formats.files_behind)
        if _may_choose_files(assignment.spec, graph.files):
            self._find_plans(machine)

    def plan_of(self, item: Item) -> Account:
        return self._plan_of.get(repr(item), self.shared) if self._plan_of else self.shared

    def of(self, item: Item) -> Account:
        plan, streams = self.plan_of(item), self.assignment.batch.outputs
        outputs = {name: stream.path.at(item) for name, stream in streams.items() if stream.path}
        return replace(plan, inputs={**plan.inputs, **self.assignment.inputs(item)}, outputs=outputs)

    @property
    def spec_files(self) -> tuple[Path, ...]:
        """The sources of every plan, and the data of the specs that they use."""
        sources = [file for plan in self.plans for file in plan.sources]
        data = [file for plan in self.plans for path in plan.used_spec_data for file in files_of(path)]
        return tuple(filter(Path.is_file, dict.fromkeys([*sources, *data])))

    def behind(self, path: DataPath) -> tuple[Path, ...]:
        """`files_behind`, looked for once."""
        return self._behind(path) if can_name_other_files(path) else ()

    def _of_plan(self, graph: Graph) -> Account:
        assignment = self.assignment
        account = Account.of(
            graph, tuning_path(assignment.spec) if assignment.tuned else None, assignment.request.params
        )
        return replace(account, inputs=assignment.shared_inputs(graph), outputs={})

    def _find_plans(self, machine: Machine) -> None:
        assignment = self.assignment
        plans: dict[Hashable, Account] = {}
        header_of = cache(input_header)
        for item in assignment.batch.items():
            key = (*map(header_of, assignment.inputs(item).values()), *(item[name] for name in assignment.batch.fixed))
            if key not in plans:
                # An item that has no graph fails in its turn.
                graph = resolve_for(
                    machine, assignment.spec, replace(assignment.request, item=item), assignment.tuned
                ).graph
                plans[key] = self._of_plan(graph) if graph else self.shared
                if plans[key] not in self.plans:
                    self.plans.append(plans[key])
            if plans[key] != self.shared:
                self._plan_of[repr(item)] = plans[key]


def _may_choose_files(root: Path, files: Sequence[Path]) -> bool:
    """Whether an item's keys or shapes could lead to other files, as with `file = "{method}.cl"`."""
    for file in files:
        with suppress(OSError, Problem):
            if _COMPUTED_INCLUDE.search(file.read_bytes()):
                return True
            is_spec = file == root or file.suffix.lower() == ".toml"
            if is_spec and any("{" in str(name) for name in _file_names(load_spec(file).spec, file == root)):
                return True
    return False


def _file_names(spec: models.Spec, is_root: bool) -> Iterator[object]:
    for program in spec.kernels.values():
        yield from (program.file, program.binary, program.spirv, program.include)
        yield from (option for option in program.options or () if "-D" not in option or "-I" in option)
    if not is_root:
        yield from (buffer.input for buffer in spec.buffers.values())
    tasks = list(spec.tasks)
    for task in tasks:
        yield from (task.use, task.python)
        tasks += task.body or ()
