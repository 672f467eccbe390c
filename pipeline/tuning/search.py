"""The search: params, then each open work-group size, then folding and fusing, always timing the whole pipeline."""

from __future__ import annotations

import itertools
import random
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from math import prod
from statistics import median
from typing import Any

from pipeline.diagnostics import RunError, listing
from pipeline.frontend.resolve.tuning.file import TuningEntry
from pipeline.ir.graph import Override
from pipeline.tuning.candidates import Candidate, OpenLaunch, Rejected, Setup, Survey
from pipeline.tuning.race import LEAST_ROUNDS, ROUNDS, race
from pipeline.tuning.worker import Worker

_WHOLE_GRID = 256  # with more combinations, params are searched one at a time
_LEAST_SHARE = 0.01  # of the kernels' time; what a smaller launch could gain is lost in the noise
_FINAL_SHARE = 0.1  # of the time limit, for comparing the winner with the untuned spec
_PLANS_SHARE = 0.3  # of the time that the params have left, for folding and fusing
_CLEAR_GAIN = 0.05  # less does not overrule the planner
_FEWEST_RUNS = 4 * (LEAST_ROUNDS + 1)  # in a search that is worth starting
_LEAST_PATIENCE = 10.0
_SURVEY_SECONDS = 30.0


@dataclass
class SearchRound:
    """One choice that was searched. Candidates go by their labels."""

    subject: str
    winner: str
    seconds: dict[str, float] = field(default_factory=dict)
    rejected: dict[str, str] = field(default_factory=dict)
    untried: int = 0  # for lack of time


@dataclass(frozen=True)
class SearchResult:
    device: str
    stages: list[SearchRound]
    entry: TuningEntry
    untuned_seconds: float
    tuned_seconds: float
    notes: list[str]


def tune(
    setup: Setup,
    time_limit: float,
    on_survey: Callable[[Survey], None] = lambda survey: None,
    on_stage: Callable[[SearchRound], None] = lambda stage: None,
) -> SearchResult:
    """Search for about `time_limit` seconds."""
    with closing(Worker(setup, max(time_limit, _SURVEY_SECONDS))) as worker:
        started = time.monotonic()
        survey = worker.start()
        on_survey(survey)
        return _StagedSearch(setup, worker, survey, time.monotonic() - started, time_limit, on_stage).findings()


class _StagedSearch:
    def __init__(
        self,
        setup: Setup,
        worker: Worker,
        survey: Survey,
        survey_seconds: float,
        time_limit: float,
        on_stage: Callable[[SearchRound], None],
    ) -> None:
        self._setup, self._worker, self._survey, self._on_stage = setup, worker, survey, on_stage
        self._end = time.monotonic() + time_limit
        self._search_end = self._end - _FINAL_SHARE * time_limit
        # The survey built the spec and ran it twice. A candidate that takes far longer cannot win.
        self._patience = _LEAST_PATIENCE + 2 * survey_seconds + 10 * survey.seconds
        self._untuned = self._best = Candidate()
        self._run_seconds = survey.seconds  # about what one run of the best candidate takes
        self._stages: list[SearchRound] = []
        self._notes: list[str] = []
        self._seen: set[str] = set()  # the tasks whose work-group sizes have had their turn

    def findings(self) -> SearchResult:
        self._search_params()
        unsized = self._best
        others: list[tuple[Override, ...]] = self._insist("other_plans", unsized)
        if ("no-fold",) in others and not self._unfold():
            others = [overrides for overrides in others if "no-fold" not in overrides]
        self._search_locals(self._after(1 - _PLANS_SHARE if others else 1, self._search_end))
        if others:
            self._search_plans(unsized, others)
        if "no-fuse" in self._best.overrides:  # kernels that were fused now have launches of their own
            self._search_locals(self._search_end)
        untuned_seconds, tuned_seconds = self._confirm()
        entry = self._insist("entry", self._best)
        return SearchResult(self._survey.device, self._stages, entry, untuned_seconds, tuned_seconds, self._notes)

    def _search_params(self) -> None:
        grid = self._setup.grid
        if not grid:
            return
        end = self._after(
            0.7 if self._survey.has_open_launches or self._survey.has_other_plans else 1, self._search_end
        )
        is_small = prod(map(len, grid.values())) <= _WHOLE_GRID
        sweeps = [list(grid)] if is_small else [[name] for name in (*grid, *grid)]
        for number, names in enumerate(sweeps):
            combinations = list(itertools.product(*(grid[name] for name in names)))
            if len(names) > 1:
                random.Random(0).shuffle(combinations)  # so that a search cut short has seen some of every param
            candidates = {}
            for values in combinations:
                params = dict(zip(names, values, strict=True))
                candidates[", ".join(f"{name}={value}" for name, value in params.items())] = self._best.with_params(
                    params
                )
            held = "as written" if self._best == Candidate() else "as before"
            self._run_stage(listing(names), held, candidates, self._after(1 / (len(sweeps) - number), end))

    def _unfold(self) -> bool:
        """Go on with folding off, since a folded loop's tasks have no times. False if that takes too long."""
        unfolded = replace(self._best, overrides=("no-fold",))
        try:
            seconds = self._build_and_check(unfolded)
            if _FEWEST_RUNS * seconds > self._search_end - time.monotonic():
                raise Rejected("takes too long for --time-limit")
        except Rejected as rejection:
            self._notes.append(f"not searched, since unfolded the spec {rejection.reason}: the tasks of folded loops")
            self._insist("forget", unfolded)
            return False
        self._best, self._run_seconds = unfolded, seconds
        return True

    def _search_locals(self, end: float) -> None:
        found: list[OpenLaunch] = self._insist("open_launches", self._best)
        found = [launch for launch in found if self._seen.isdisjoint(launch.tasks)]
        self._seen.update(task for launch in found for task in launch.tasks)
        launches = [launch for launch in found if launch.options and launch.share >= _LEAST_SHARE]
        if minor := [task for launch in found if launch.share < _LEAST_SHARE for task in launch.tasks]:
            self._notes.append(
                f"not searched, each being under {_LEAST_SHARE:.0%} of the kernel time: {listing(minor)}"
            )
        if rigid := [
            task for launch in found if not launch.options and launch.share >= _LEAST_SHARE for task in launch.tasks
        ]:
            self._notes.append(f"not searched, since no other work-group size suits the range: {listing(rigid)}")
        for number, launch in enumerate(launches):
            candidates = {str(list(local)): self._best.with_local(launch.tasks, local) for local in launch.options}
            share = launch.share / sum(later.share for later in launches[number:])
            subject, held = f"local of {listing(launch.tasks, 3)}", f"{list(launch.untuned)} (untuned)"
            self._run_stage(subject, held, candidates, self._after(share, end))

    def _search_plans(self, unsized: Candidate, others: list[tuple[Override, ...]]) -> None:
        """`unsized` is the best candidate from before the work-group sizes were searched."""
        sized = replace(self._best, overrides=())
        candidates = {", ".join(overrides): replace(sized, overrides=overrides) for overrides in others}
        held, were_unfolded, self._best = "the planner's choice", self._best != sized, sized
        if were_unfolded and sized != unsized:  # the sizes may not suit the folded kernel
            try:
                self._build_and_check(sized)
                candidates[f"{held}, with untuned sizes"] = unsized
            except Rejected as rejection:
                self._notes.append(f"the tuned sizes serve only unfolded loops: folded, the spec {rejection.reason}")
                self._best = unsized
        self._run_stage("folding and fusing", held, candidates, self._search_end, _CLEAR_GAIN)

    def _run_stage(
        self, subject: str, held: str, candidates: Mapping[str, Candidate], end: float, least_gain: float = 0
    ) -> None:
        stage, holder = SearchRound(subject, held), self._best
        labels = self._admit(stage, candidates, end)

        def time_of(candidate: Candidate) -> float | None:
            if candidate == self._best:
                return float(self._insist("time", candidate))
            try:
                return float(self._call("time", candidate))
            except Rejected as rejection:
                stage.rejected[labels[candidate]] = rejection.reason
                return None

        def goes_on(rounds: int) -> bool:
            return rounds < LEAST_ROUNDS or time.monotonic() < end  # `_admit` has left the time for those

        self._best, times = race(self._best, [each for each in labels if each != self._best], time_of, goes_on)
        if least_gain and self._best != holder and median(times[self._best]) > (1 - least_gain) * median(times[holder]):
            self._best = holder
        stage.winner = labels[self._best]
        medians = {labels[candidate]: median(seconds) for candidate, seconds in times.items() if seconds}
        stage.seconds = dict(sorted(medians.items(), key=lambda pair: pair[1]))
        for loser in labels.keys() - {self._best}:
            self._insist("forget", loser)
        self._stages.append(stage)
        self._on_stage(stage)

    def _admit(self, stage: SearchRound, candidates: Mapping[str, Candidate], end: float) -> dict[Candidate, str]:
        """The labels of the holder and of the candidates that work, as many as leave the time to race them."""
        admitted, held, round_seconds = {}, stage.winner, self._run_seconds
        for label, candidate in candidates.items():
            if time.monotonic() + (LEAST_ROUNDS + 1) * round_seconds > end:
                stage.untried += 1
                continue
            try:
                if self._best == self._untuned and not candidate.locals and self._call("is_untuned", candidate):
                    self._insist("forget", self._best)
                    self._untuned = self._best = candidate
                    held = f"{label} (as written)"
                elif candidate == self._best:
                    held = label
                else:
                    round_seconds += max(0.01, self._build_and_check(candidate))
                    admitted[candidate] = label
            except Rejected as rejection:
                stage.rejected[label] = rejection.reason
        return {self._best: held, **admitted}

    def _build_and_check(self, candidate: Candidate) -> float:
        """A slow build is no fault, and foretells a slow first launch, which on PoCL compiles again."""
        started = time.monotonic()
        self._worker.call("build", candidate, max(self._patience, self._end - started))
        return float(self._worker.call("check", candidate, self._patience + 4 * (time.monotonic() - started)))

    def _confirm(self) -> tuple[float, float]:
        """Check and time the winner afresh, since the best of many noisy times flatters it."""
        untuned: list[float] = []
        tuned: list[float] = []
        if self._best != self._untuned:
            try:
                self._call("check", self._best)
            except Rejected as rejection:
                self._notes.append(f"the winner is dropped: on a second check it {rejection.reason}")
                self._best = self._untuned
        while len(untuned) < LEAST_ROUNDS or (len(untuned) < ROUNDS and time.monotonic() < self._end):
            untuned.append(self._insist("time", self._untuned))
            if self._best == self._untuned:
                return untuned[0], untuned[0]
            tuned.append(self._insist("time", self._best))
        if median(tuned) < median(untuned):
            return median(untuned), median(tuned)
        self._notes.append("the winner is dropped: timed again, it is no faster than the spec as it is written")
        self._best = self._untuned
        return median(untuned), median(untuned)

    def _call(self, method: str, candidate: Candidate) -> Any:
        return self._worker.call(method, candidate, self._patience)

    def _insist(self, method: str, candidate: Candidate) -> Any:
        """A call that has worked before, or cannot fail."""
        try:
            return self._call(method, candidate)
        except Rejected as rejection:
            raise RunError(
                f"{self._setup.spec} ran at first, but now {rejection.reason}\n"
                "  help: a kernel may go out of bounds or race; `pipeline run --sanitize` finds where"
            ) from None

    @staticmethod
    def _after(share: float, end: float) -> float:
        """The time at which `share` of what is left until `end` has passed."""
        now = time.monotonic()
        return now + share * (end - now)
