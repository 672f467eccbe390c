"""Records of version 1, which name less than an account does.

Their items stand if all that they name is unchanged, and each file that they leave out is older than the item's
results. They cannot vouch for a formula in `--set`, nor for a member in `--input`.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from pipeline.batch.files.accounts import Accounts
from pipeline.batch.resume.rewrites import Entry, Rewrites
from pipeline.batch.resume.stamps import Stamps
from pipeline.engine.stamps import first_change, source_digests, values_digest
from pipeline.expr.values import Late
from pipeline.formats import DataPath
from pipeline.frontend.resolve.context.spec_files import is_standard
from pipeline.ir.account import FORMULA
from pipeline.ir.batch import Item
from pipeline.ir.graph import Graph
from pipeline.support.files import stamp

# The library's steps that could give a wrong result when such records were written. The others give the same.
_CORRECTED_STEPS = ("histogram.toml", "label.toml", "otsu.toml")


class FirstRecord:
    def __init__(self, file: Path, lines: list[Entry], accounts: Accounts, graph: Graph, rewrites: Rewrites) -> None:
        self.depends_on: dict[str, Any] = lines[0]["depends_on"]
        self._accounts = accounts
        self._assignment = accounts.assignment
        self._graph = graph
        self._rewrites = rewrites
        self._written_at = file.stat().st_mtime_ns
        self._stacks = {
            _stack_mark(DataPath.parse(str(line["stack"]), Path()), line.get("stamp"))
            for line in lines
            if "stack" in line
        }
        self._last_change_behind = cache(lambda path: self._last_change(accounts.behind(path)))
        self._plans = {
            id(plan): self._last_change(filter(_counts, {*plan.sources} - {*graph.files})) for plan in accounts.plans
        }

    def change(self) -> str | None:
        """Why no item stands."""
        assignment, graph, batch = self._assignment, self._graph, self._assignment.batch
        settings = self._accounts.shared.settings
        unnamed = [
            f"the formula for {name}"
            for name, setting in settings.items()
            if isinstance(graph.params.get(name), Late) or (setting.startswith(FORMULA) and batch.fixed)
        ]
        unnamed += [
            f"the member that {name} is read from"
            for name, stream in batch.inputs.items()
            if name in assignment.request.inputs and stream.path and stream.path.member
        ]
        if unnamed:
            return f"the record is an earlier release's, and does not name {unnamed[0]}"
        # The library had no Python among its sources then, and a user's file may have the same name.
        files = [file for file in graph.files if not (file.suffix == ".py" and is_standard(file))]
        now: dict[str, Any] = source_digests(files, assignment.spec)
        now |= {f"the param {name}": repr(graph.params.get(name)) for name in settings}
        for name, path in self._accounts.shared.inputs.items():
            now[f"the input {name}"] = [path.file.name, path.member, self._rewrites.original_stamp(path)]
        now |= {f"the values of {key}": values_digest(batch.keys[key].values) for key in batch.gathering_keys}
        harmless = {file.name for file in files} - {file.name for file in files if _counts(file)}
        return first_change(self.depends_on | {name: now.get(name) for name in harmless}, now)

    def input_stamps(self, item: Item) -> dict[str, Any]:
        paths, stamp_of = self._assignment.inputs(item), self._rewrites.original_stamp
        return {name: [os.path.basename(path.text), stamp_of(path)] for name, path in paths.items()}

    def doubt(self, item: Item, entry: Entry) -> str | None:
        """Why the item may have read something else than it would now."""
        plan, own = self._accounts.plan_of(item), self._assignment.inputs(item)
        stamps = [*entry.get("outputs", {}).values(), *(stamp(path.text) for path in self._whole_stacks(item))]
        finished = min((found[1] for found in stamps if found), default=self._written_at)
        unnamed = [path.file for name, path in plan.inputs.items() if path != self._accounts.shared.inputs.get(name)]
        latest = max(
            [self._last_change(unnamed), *map(self._last_change_behind, [*plan.inputs.values(), *own.values()])]
        )
        if entry.get("inputs") != self.input_stamps(item) or latest > finished:
            return "the input changed"
        return "a file of the spec changed" if self._plans[id(plan)] > finished else None

    def upgraded(self, item: Item, entry: Entry, stamps: Stamps) -> Entry:
        """A member is taken as it is now, if it is there."""
        paths, written = self._assignment.outputs(item), entry.get("outputs", {})
        outputs = {name: [stamps.name(path), written.get(name)] for name, path in paths.items()}
        for name, path in self._assignment.own_files(item).items():
            if path.member:
                place, now, digest = stamps.output(path)
                outputs[name] = [place, now if digest else None, digest]
        return {"item": entry["item"], "inputs": stamps.read_by(item), "outputs": outputs}

    def stack_entries(self, item: Item, stamps: Stamps) -> dict[str, Entry]:
        entries = [{"stack": stamps.name(path), "stamp": stamp(path.text)} for path in self._whole_stacks(item)]
        return {str(entry["stack"]): entry for entry in entries}

    def _whole_stacks(self, item: Item) -> list[DataPath]:
        return [path for path in self._assignment.stacks(item) if _stack_mark(path, stamp(path.text)) in self._stacks]

    def _last_change(self, files: Iterable[Path]) -> int:
        stamps = [self._rewrites.original_stamp(DataPath(file)) for file in files]
        return max((found[1] for found in stamps if found), default=0)


def _counts(source: Path) -> bool:
    """An upgrade changes the library's files, and should not undo a batch."""
    return not is_standard(source) or source.name in _CORRECTED_STEPS


def _stack_mark(stack: DataPath, found: object) -> str:
    return repr((stack.file.name, stack.member, found))
