"""What is known at one point in a list of tasks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from pipeline.diagnostics import Problem
from pipeline.expr.values import Late, Value, substitute
from pipeline.frontend.resolve.context.samples import Sample


@dataclass(slots=True)
class FlowState:
    """It changes from task to task."""

    device: str
    when: Value = True
    variables: dict[str, Value] = field(default_factory=dict)
    indices: set[str] = field(default_factory=set)  # the variables that are loop indices
    samples: list[Sample] = field(default_factory=lambda: [{}])  # the variables on passes that are sure to happen

    def sure_passes(self) -> Iterator[Sample]:
        """The variables on each sampled pass on which the current task is sure to run."""
        for sample in self.samples:
            try:
                runs = substitute(self.when, sample)
            except Problem:
                continue
            if not isinstance(runs, Late) and runs:
                yield sample
