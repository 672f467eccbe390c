"""Plans made with no device."""

from dataclasses import dataclass, field

from graphs.generator import write
from planner.invariants import Invariants
from planner.verifier import verify

from pipeline.frontend.resolve import Request, resolve
from pipeline.frontend.resolve.request import NominalMachine
from pipeline.ir.plan import all_steps
from pipeline.ir.target import Target
from pipeline.planner import Options, make_plan


@dataclass
class Imaginary(NominalMachine):
    targets: dict = field(default_factory=dict)

    def target(self, name, wanted):
        return self.targets.get(name, Target())


def graph_of(folder, spec, **targets):
    return resolve(write(folder, spec), Request(machine=Imaginary(targets))).complete()


def checked_plan(graph, options):
    """A plan that was well formed after each pass, and that the verifier has passed."""
    plan = make_plan(graph, options, Invariants())
    verify(plan)
    return plan


def plan_of(folder, spec, target=None, **options):
    return checked_plan(graph_of(folder, spec, default=target or Target()), Options(**options))


def steps_of(plan, kind):
    return [step for step in all_steps(plan.steps) if isinstance(step.operation, kind)]
