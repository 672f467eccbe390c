"""Run candidates on the device. This is the part of a search that may crash or hang."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any

from pipeline.diagnostics import PipelineError, RunError, SpecError, did_you_mean, those_of
from pipeline.engine.job import Job, device_keys, resolve_on
from pipeline.expr.values import Variables
from pipeline.frontend.resolve import Outcome
from pipeline.frontend.resolve.tuning.apply import open_launches, with_locals, work_items
from pipeline.frontend.resolve.tuning.digests import build_digest, problem_digest, source_digest
from pipeline.frontend.resolve.tuning.file import TunedLocal, TuningEntry
from pipeline.ir import operations as op
from pipeline.ir.geometry import Sizes, SizingRule
from pipeline.ir.graph import Graph, Override
from pipeline.ir.plan import Plan, all_steps, launches_of
from pipeline.ir.target import DEFAULT_DEVICE
from pipeline.planner import Options, make_plan
from pipeline.planner.schedule.geometry import constraints_for
from pipeline.planner.schedule.work_groups import UNBOUNDED, choose_pieces, worth_trying
from pipeline.runtime.machine import OpenCLMachine
from pipeline.runtime.profile.timeline import Recorder
from pipeline.support.dtypes import Array
from pipeline.support.garbage import no_garbage_collection
from pipeline.tuning.agreement import difference
from pipeline.tuning.candidates import Candidate, OpenLaunch, Rejected, Setup, Survey
from pipeline.tuning.scratch import TrialInputs, absent_inputs

_OPTIONS = Options(repeated=True)  # inputs stay on the device, since their transfer would only add noise
_OVERRIDES: list[tuple[Override, ...]] = [
    ("no-fold",),
    ("no-fuse",),
    ("more-fold",),
    ("no-fold", "no-fuse"),
    ("more-fold", "no-fuse"),
]
_SAMPLE_SECONDS = 0.01
_MOST_JOBS = 64
_MOST_HOST_BYTES = 1 << 30  # a CPU device claims memory that a container may not have
_MOST_SIZES = 40
_LATE_SIZE = 4096  # stands for a size that is only known during the run


class Trials:
    """`survey` comes first. Afterwards each method raises Rejected for a candidate that is of no use."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._machine = OpenCLMachine(setup.devices)
        self._scratch = TrialInputs()
        self._outcomes: dict[tuple[tuple[str, str], ...], Outcome] = {}
        self._jobs: dict[Candidate, Job] = {}
        self.expected: dict[str, Array] = {}

    def survey(self) -> Survey:
        """Run the spec as it is written. Its outputs are what every candidate must give."""
        outcome = self._resolved(Candidate())
        graph = self._complete(outcome)
        self._check_names(graph)
        job = self._new_job(Candidate())
        self.expected = {name: array for name, array in job.run({}).outputs.items() if name not in self._setup.ignored}
        again = job.run({})
        if differs := difference(self.expected, again.outputs, self._setup.rtol):
            raise RunError(
                f'the output "{differs[0]}" changes from run to run, so no candidate can be checked: {differs[1]}\n'
                f"  help: look for a race; or loosen --rtol, or leave it out with --ignore {differs[0]}"
            )
        notes = [f'the input "{name}" is absent, so random data stands in' for name in absent_inputs(graph)]
        if outcome.batch:
            notes.append("the first item of the batch stands for them all")
        if not self.expected:
            notes.append("there is no output to compare, so a candidate that computes something else is not found out")
        choices = any(open_launches(graph)), bool(self.other_plans(Candidate()))
        device = graph.targets[DEFAULT_DEVICE].name
        return Survey(device, again.seconds, *choices, tuple(outcome.warnings), tuple(notes))

    def _check_names(self, graph: Graph) -> None:
        wanted = (
            ("--param", "param", self._setup.grid, graph.params),
            ("--ignore", "output", self._setup.ignored, graph.outputs),
        )
        for option, kind, names, known in wanted:
            for name in names:
                if name not in known:
                    remedy = did_you_mean(name, known, those_of("it", f"{kind}s", known))
                    raise SpecError(f'{option}: {self._setup.spec} has no {kind} "{name}"\n  help: {remedy}')

    def is_untuned(self, candidate: Candidate) -> bool:
        """Whether it only spells out the spec's own params."""
        with _rejecting("is not valid"):
            own, its = (self._complete(self._resolved(each)).params for each in (Candidate(), candidate))
        return not (candidate.locals or candidate.overrides) and repr(own) == repr(its)

    def other_plans(self, candidate: Candidate) -> list[tuple[Override, ...]]:
        """The overrides that each give another plan than the planner's own."""
        graph = self._graph(candidate)
        has_loops = any(isinstance(operation, op.Loop) for operation in graph.operations)
        plans: dict[object, tuple[Override, ...]] = {}
        for overrides in [(), *_OVERRIDES] if has_loops else [(), *_OVERRIDES[1:2]]:
            with suppress(SpecError):  # unfused, the buffers may not fit
                plans.setdefault(_outline(make_plan(replace(graph, overrides=overrides), _OPTIONS)), overrides)
        return [overrides for overrides in plans.values() if overrides]

    def build(self, candidate: Candidate) -> None:
        self._job(candidate)

    def check(self, candidate: Candidate) -> float:
        """Run a candidate and compare its outputs. Gives a first, rough time."""
        try:
            job = self._job(candidate)
            with _rejecting("fails to run"):
                outputs = job.run({}).outputs
            if differs := difference(self.expected, outputs, self._setup.rtol):
                raise Rejected(f'changes the output "{differs[0]}": {differs[1]}')
            return self.time(candidate)
        except Rejected:
            self.forget(candidate)
            raise

    def time(self, candidate: Candidate) -> float:
        is_warm = candidate in self._jobs
        job, times = self._job(candidate), []
        with _rejecting("fails to run"), no_garbage_collection():
            if not is_warm:
                job.run({}, to_host=False)
            spent = 0.0
            while spent < _SAMPLE_SECONDS:
                times.append(job.run({}, to_host=False).seconds)
                spent += times[-1]
        return statistics.median(times)

    def forget(self, candidate: Candidate) -> None:
        if job := self._jobs.pop(candidate, None):
            job.close()

    def open_launches(self, candidate: Candidate) -> list[OpenLaunch]:
        """The launches whose size can be searched, the costliest first."""
        graph, recorder = self._graph(candidate), Recorder()
        self._make_room(graph)
        groups: defaultdict[object, list[int]] = defaultdict(list)
        with _rejecting("fails to run"), closing(Job(graph, self._machine, _OPTIONS, recorder)) as job:
            for _ in range(2):  # the first run also compiles
                job.run({}, to_host=False)
                totals = recorder.take().totals
            variables = dict(job.executor.state.variables)  # their last values stand for those that size local memory
        launches = dict(launches_of(job.plan.steps))
        seconds = {number: total.seconds for number, total in totals.items() if number in launches}
        for number in seconds:
            launch = launches[number]
            if launch.range.local is None and not job.plan.graph.programs[launch.program].generated:
                ranges = _sizes(launch), work_items(launch)
                groups[launch.program, launch.kernel.name, launch.origin.device, ranges].append(number)
        folded = (total.seconds for number, total in totals.items() if number in job.plan.folds)
        whole = sum([*seconds.values(), *folded]) or 1.0
        found = [
            _open_launch(
                [launches[number] for number in group],
                job.plan.geometry[group[0]].rule,
                variables,
                sum(seconds[number] for number in group) / whole,
            )
            for group in groups.values()
        ]
        return sorted(found, key=lambda launch: launch.share, reverse=True)

    def entry(self, winner: Candidate) -> TuningEntry:
        untuned, graph = self._graph(Candidate()), self._graph(winner)
        sizes = {
            launch.origin.name: TunedLocal(local, build_digest(launch, graph), work_items(launch))
            for launch in open_launches(graph)
            if (local := launch.tuned_local)
        }
        return TuningEntry(
            device_keys(self._machine, untuned),
            source_digest(untuned),
            source_digest(graph),
            problem_digest(untuned),
            {name: int(text) if text.isdecimal() and str(int(text)) == text else text for name, text in winner.params},
            sizes,
            winner.overrides,
        )

    def _resolved(self, candidate: Candidate) -> Outcome:
        if candidate.params not in self._outcomes:
            request = self._setup.request
            request = replace(request, params={**request.params, **dict(candidate.params)})
            self._outcomes[candidate.params] = resolve_on(self._machine, self._setup.spec, request, tuned=False)
        return self._outcomes[candidate.params]

    def _complete(self, outcome: Outcome) -> Graph:
        if outcome.graph is None:
            extra = "; or declare its dtype and shape, and random data will stand in"
            raise SpecError(
                replace(left, help=left.help + extra) if left.code == "input-missing" else left
                for left in outcome.unchecked
            )
        # A file that --input names is meant, so its absence is a mistake.
        for name in self._setup.request.inputs.keys() & absent_inputs(outcome.graph):
            given = self._setup.request.inputs[name]
            raise SpecError(f'--input {name}: there is no file "{given}"\n  help: check the path, or leave it out')
        return outcome.graph

    def _graph(self, candidate: Candidate) -> Graph:
        graph = self._scratch.filled(self._complete(self._resolved(candidate)))
        return replace(with_locals(graph, dict(candidate.locals)), overrides=candidate.overrides)

    def _job(self, candidate: Candidate) -> Job:
        with _rejecting("fails to build"):
            return self._jobs.get(candidate) or self._new_job(candidate)

    def _new_job(self, candidate: Candidate) -> Job:
        graph = self._graph(candidate)
        self._make_room(graph)
        self._jobs[candidate] = Job(graph, self._machine, _OPTIONS)
        return self._jobs[candidate]

    def _make_room(self, graph: Graph) -> None:
        """Candidates take turns, so the newest job is the one that will be needed last."""
        room = min(
            min(target.global_mem_size // 4, _MOST_HOST_BYTES) if target.is_cpu else target.global_mem_size // 4
            for target in graph.targets.values()
        )
        while self._jobs:
            held = [job.plan.device_bytes for job in self._jobs.values()]
            if len(held) < _MOST_JOBS and sum(held) + max(held) <= room:
                return
            self._jobs.popitem()[1].close()


@contextmanager
def _rejecting(verdict: str) -> Iterator[None]:
    try:
        yield
    except PipelineError as error:
        first = next((found for found in error.diagnostics if found.severity == "error"), None)
        lines = (first.message if first else str(error)).strip().splitlines()
        cause = lines[0] if len(lines) == 1 else f"{lines[0]} {lines[-1].strip()}"  # a traceback ends with its cause
        # After an error of its own, a GPU may refuse all further work in the context.
        harmful = first is not None and first.code in ("device-error", "device-memory")
        raise Rejected(f"{verdict}: {cause}", harmful) from None


def _outline(plan: Plan) -> object:
    return tuple((step.operation.origin.name, step.number in plan.folds) for step in all_steps(plan.steps))


def _sizes(launch: op.Launch) -> Sizes:
    launched: Any = launch.range
    if launched.sizes is None:
        return UNBOUNDED[: len(launched.offset or (1,))]
    return tuple(size if isinstance(size, int) else _LATE_SIZE for size in launched.sizes)


def _open_launch(group: list[op.Launch], rule: SizingRule, variables: Variables, share: float) -> OpenLaunch:
    sizes, is_known = _sizes(group[0]), work_items(group[0]) is not None
    varies = not is_known and rule.range.sizes is not None
    constraints = constraints_for(rule, sizes if is_known else None, varies, variables)
    body = choose_pieces(sizes, None, constraints)[0]
    options = [local for local in worth_trying(body.global_size, constraints) if local != body.local_size]
    tasks = tuple(dict.fromkeys(each.origin.name for each in group))
    return OpenLaunch(tasks, body.local_size, tuple(options[:_MOST_SIZES]), share)
