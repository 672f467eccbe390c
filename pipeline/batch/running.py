"""Run a batch: decide what is to do, hand it to devices or a cluster, and keep the record."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, Protocol

from pipeline import formats
from pipeline.batch.assignment import Assignment, StateKey
from pipeline.batch.files.accounts import Accounts
from pipeline.batch.files.clashes import TouchedFiles, check_outputs
from pipeline.batch.files.last_outputs import LastOutputs
from pipeline.batch.files.stacks import StackWriters, can_be_reopened, publish
from pipeline.batch.files.turns import turn_to_gather
from pipeline.batch.resume.checkpoints import Checkpoints
from pipeline.batch.resume.journal import Journal, item_key
from pipeline.batch.resume.rewrites import Rewrites
from pipeline.diagnostics import PipelineError, Problem
from pipeline.engine.effort import DeviceWork
from pipeline.engine.errors import problems_at
from pipeline.engine.flow import ItemOutcome
from pipeline.formats import DataPath, Storage
from pipeline.frontend.resolve import Machine, NominalMachine
from pipeline.frontend.resolve.batch.earlier_results import list_results
from pipeline.frontend.resolve.batch.files import variants
from pipeline.ir.batch import Item
from pipeline.ir.graph import Graph
from pipeline.planner.transforms.sweeps import swept_keys
from pipeline.runtime.memory.held import on_host
from pipeline.support.dtypes import Array
from pipeline.support.temporaries import remove_leftovers


class Crew(Protocol):
    """Whatever runs the items: this machine's devices, or a cluster."""

    def run(
        self, items: Iterable[Item], writers: StackWriters, states: dict[StateKey, Any], keep_going: bool
    ) -> Generator[ItemOutcome, None, None]: ...

    def effort(self) -> DeviceWork: ...


@dataclass
class ItemCounts:
    total: int
    done: int = 0
    kept: int = 0
    reasons: Counter[str] = field(default_factory=Counter)  # why --resume did not keep the others
    failures: list[tuple[Item, PipelineError]] = field(default_factory=list)
    withheld: list[str] = field(default_factory=list)  # outputs that would have lacked a failed item
    printed: dict[str, Array] = field(default_factory=dict)
    seconds: float = 0.0


@contextmanager
def batch_run(
    assignment: Assignment,
    graph: Graph,
    resume: bool = False,
    on_wait: Callable[[DataPath], None] = lambda stack: None,
    machine: Machine | None = None,
) -> Iterator[BatchRun]:
    """Refuses what would go wrong, and waits for any other run that gathers the same stacks.

    `machine` is the one that `graph` was resolved for.
    """
    with ExitStack() as stack:
        with problems_at(graph.place):
            accounts = Accounts(assignment, graph, machine or NominalMachine())
            footprint = check_outputs(accounts, graph)
            stack.enter_context(turn_to_gather(assignment.batch, on_wait))
            run = stack.enter_context(closing(BatchRun(accounts, graph, footprint, machine or NominalMachine())))
            if resume:
                run.find_what_stands()
        yield run


class BatchRun:
    def __init__(self, accounts: Accounts, graph: Graph, footprint: TouchedFiles, machine: Machine) -> None:
        self.accounts = accounts
        self.assignment = accounts.assignment
        self.batch = self.assignment.batch
        self.graph = graph
        self.tally = ItemCounts(self.batch.count)
        self._footprint = footprint
        self._last_outputs = LastOutputs(self.assignment, graph, machine)
        self._rewrites = Rewrites(footprint.rewritten)
        self._journal = Journal(accounts, self._rewrites)
        self._partials = self._journal.partials
        self._checkpoints = Checkpoints(self._journal)
        self._kept: list[Item] = []
        self._stamps: dict[str, dict[str, Any]] = {}

    def find_what_stands(self) -> None:
        self._journal.read(self.graph)
        items = list(self.batch.items())
        reasons = [self._journal.staleness(item) for item in items]
        stale = {
            stack
            for item, reason in zip(items, reasons, strict=True)
            if reason
            for stack in self.assignment.stacks(item)
        }
        if lost := {stack for stack in stale if not can_be_reopened(stack) and not self._partials.is_begun(stack)}:
            for number, item in enumerate(items):
                if not reasons[number] and not lost.isdisjoint(self.assignment.stacks(item)):
                    reasons[number] = "the table or archive must be gathered anew"
        if self.batch.carried:
            standing = next((number for number, reason in enumerate(reasons) if reason), len(items))
            start = self._checkpoints.restore(items, standing)
            reasons[start:] = [reason or "the carried buffers must be built again" for reason in reasons[start:]]
        self._kept = [item for item, reason in zip(items, reasons, strict=True) if reason is None]
        self.tally.kept, self.tally.reasons = len(self._kept), Counter(filter(None, reasons))
        if self._rewrites.files:
            paths = {path for item in self._to_do() for path in self.accounts.of(item).inputs.values()}
            behind = (DataPath(file) for path in paths for file in self.accounts.behind(path))
            self._rewrites.check_not_lost(sorted(chain(paths, behind), key=str))

    def _to_do(self) -> Iterator[Item]:
        kept = {item_key(item) for item in self._kept}
        # Only a carried buffer can tell in which order the items ran.
        innermost = () if self.batch.carried else swept_keys(self.graph, self.batch)
        return (item for item in self.batch.items(innermost) if not kept or item_key(item) not in kept)

    def run(
        self, crew: Crew, keep_going: bool = False, on_item: Callable[[ItemCounts], None] = lambda tally: None
    ) -> ItemCounts:
        started = time.perf_counter()
        self._tidy()
        with problems_at(self.graph.place), closing(StackWriters(self._begin())) as writers:
            results = crew.run(self._stamped(self._to_do()), writers, dict(self._checkpoints.states), keep_going)
            with closing(results):
                for done in results:
                    self._retire(done)
                    on_item(self.tally)
            writers.close()
            self._tidy()  # after any worker that died
            self._checkpoints.save()
            last = filter(self.batch.is_written_last, self.batch.outputs)
            self._journal.add(self._rewrites.begin(path for name in last for _, path in self._results(name)))
            self._finish_stacks(keep_going)
            self._finish_tables(keep_going)
            self._finish_carried()
            self._journal.seal_stacks()
        self.tally.seconds = time.perf_counter() - started
        return self.tally

    def close(self) -> None:
        with suppress(Problem):  # the next run then takes them as cut short
            self._journal.add(self._rewrites.end())
            self._journal.seal_stacks()
        self._journal.close()
        self._partials.close()
        self._list_results(are_written=True)

    def _list_results(self, are_written: bool) -> None:
        for name, results in self._footprint.lookalikes.items():
            if pattern := self.batch.inputs[name].path:
                list_results(self.assignment.spec, pattern, results, are_written)

    def _tidy(self) -> None:
        for folder in self._footprint.folders:
            remove_leftovers(Path(folder))

    def _begin(self) -> set[DataPath]:
        """Start the record, and give the stacks that hold slices to keep."""
        self._list_results(are_written=False)
        begun = {stack for item in self._kept for stack in self.assignment.stacks(item)}
        to_do = self._to_do() if self.batch.gathering_keys else ()
        unfinished = {stack for item in to_do for stack in self.assignment.stacks(item)}
        sliced = {name: stream.axis for name, stream in self.batch.outputs.items() if stream.slice}
        axes = {stack: axis for name, axis in sliced.items() for _, stack in self._results(name)}
        for stack in unfinished:
            self._partials.claim(stack, stack in begun, axes[stack])
        if self._journal.first_record:
            self._checkpoints.save()  # the new record could not vouch for the old checkpoint
        self._journal.start(self._kept, unfinished)
        return begun

    def _stamped(self, items: Iterator[Item]) -> Iterator[Item]:
        for item in items:
            self._stamps[repr(item)] = self._journal.stamps.read_by(item)
            if self._rewrites.files:
                self._journal.add(self._rewrites.begin(self.assignment.own_files(item).values()))
            yield item

    def _retire(self, done: ItemOutcome) -> None:
        stamps = self._stamps.pop(repr(done.item))
        if self._rewrites.files:
            self._journal.add(self._rewrites.end(self.assignment.own_files(done.item).values()))
        if done.error:
            # Its traceback would keep the item's buffers alive.
            self.tally.failures.append((done.item, done.error.with_traceback(None)))
            return
        self._journal.add_item(done.item, stamps, done.result.digests if done.result else {})
        self.tally.done += 1
        if self.batch.carried and not self.tally.failures:
            self._checkpoints.advance(done.item, stamps, done.result.states)
            self._checkpoints.save(only_if_due=True)

    def _results(self, name: str) -> Iterator[tuple[Item, DataPath]]:
        pattern = self.batch.outputs[name].path
        return ((item, pattern.at(item)) for item in variants(pattern, self.batch.values)) if pattern else iter(())

    def _finish_stacks(self, keep_going: bool) -> None:
        spoilt = {stack for item, _ in self.tally.failures for stack in self.assignment.stacks(item)}
        begun: dict[DataPath, tuple[str, Storage]] = {}
        for name, stream in self.batch.outputs.items():
            for named, stack in self._results(name) if stream.slice else ():
                if stack in spoilt or (spoilt and not keep_going):
                    self.tally.withheld.append(str(stack))
                elif self._partials.is_begun(stack):
                    begun[stack] = name, self._last_outputs.storage(name, named, stack)
                else:
                    self._journal.expect_stack(stack)  # it is whole, but its file may get other members
                    self._partials.release(stack)
        for stack, (name, storage) in begun.items():
            self._journal.expect_stack(stack)
            publish(stack, self.graph.outputs[name].columns, storage, self.batch.outputs[name].axis)
            self._partials.release(stack)

    def _finish_tables(self, keep_going: bool) -> None:
        failed = [item for item, _ in self.tally.failures]
        for name, stream in self.batch.outputs.items():
            if not (stream.gathers and stream.path):
                continue
            from pipeline.batch.files.tables import publish_table

            spoilt = set(map(stream.path.at, failed))
            for named, table in self._results(name):
                if table in spoilt or (spoilt and not keep_going):
                    self.tally.withheld.append(str(table))
                    continue
                with problems_at(stream.path.place):
                    publish_table(self.batch, name, table, {key: named[key] for key in stream.path.keys})

    def _finish_carried(self) -> None:
        states = self._checkpoints.states
        files: list[tuple[DataPath, Array]] = []
        columns: dict[DataPath, tuple[str, ...]] = {}
        storage: dict[DataPath, Storage] = {}
        for name in (name for name in self.batch.carried if name in self.batch.outputs):
            results = list(self._results(name))
            if self.tally.failures:
                self.tally.withheld += [str(path) for _, path in results] or [name]
            elif not results:
                self.tally.printed[name] = on_host(states[name, ()])
            else:
                files += [(path, on_host(states[self.assignment.state_key(name, item)])) for item, path in results]
                columns |= {path: self.graph.outputs[name].columns for _, path in results}
                storage |= {path: self._last_outputs.storage(name, item, path) for item, path in results}
        formats.save(files, columns, storage)

    def output_files(self) -> dict[str, list[str]]:
        return {name: [str(path) for _, path in self._results(name)] for name in self.batch.outputs}
