"""Plans made with no device."""

from dataclasses import dataclass, field

from graphs.generator import write
from planner.verifier import verify

from pipeline.ir.plan import all_steps
from pipeline.ir.target import Target
from pipeline.planner import Options, make_plan
from pipeline.resolve import Request, resolve
from pipeline.resolve.request import NominalMachine


@dataclass
class Imaginary(NominalMachine):
    targets: dict = field(default_factory=dict)

    def target(self, name, wanted):
        return self.targets.get(name, Target())


def graph_of(folder, spec, **targets):
    return resolve(write(folder, spec), Request(machine=Imaginary(targets))).complete()


def plan_of(folder, spec, target=None, **options):
    """A plan that the verifier has passed."""
    plan = make_plan(graph_of(folder, spec, default=target or Target()), Options(**options))
    verify(plan)
    return plan


def steps_of(plan, kind):
    return [step for step in all_steps(plan.steps) if isinstance(step.operation, kind)]
