"""The code of a launch, if it can be moved into another kernel."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass, replace

from pipeline.frontend.opencl_c import module_of, read_program
from pipeline.ir.graph import Program
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.analysis.accumulations import contracted_accumulation
from pipeline.ir.kernel.traversal import find, reachable, walk
from pipeline.ir.kernels import Source
from pipeline.ir.target import Target
from pipeline.planner.linking.refusal import Refusal

# These depend on the real launch, in ways that nothing stands in for.
_TIED_TO_THE_LAUNCH = re.compile(
    r"get_(?!image_|work_dim)|(async_)?work_group_|sub_group_|intel_|wait_group_events|printf|enqueue_|clock_|__"
)
_GROUP_COPIES = ("async_work_group_copy", "wait_group_events")
# A CPU's compiler may round these one way in vector code, and another way outside it. For acos, only a NaN differs.
_VARIES_ON_A_CPU = re.compile(r"native_|half_|fast_|(rsqrt|normalize|acos)$")
RELAXED_MATHS = frozenset(
    f"-cl-{name}"
    for name in (
        "fast-relaxed-math", "unsafe-math-optimizations", "finite-math-only", "no-signed-zeros", "mad-enable",
        "denorms-are-zero",
    )
)  # fmt: skip
_ONLY_FOR_THE_SOURCE = ("-w", "-Werror", "-cl-single-precision-constant", "-cl-kernel-arg-info")


@dataclass(frozen=True)
class KernelBody:
    """A kernel with all that it calls, and the build options that still matter once it is parsed."""

    name: str
    module: ir.Module
    options: frozenset[str]

    @property
    def entry(self) -> ir.Function:
        return next(function for function in self.module.functions if function.name == self.name)


def body_of(program: Program, kernel: str, target: Target, stays_alone: bool = False) -> KernelBody:
    """With `stays_alone`, it keeps its own groups if it has local memory, and may round otherwise. Raises Refusal."""
    if program.source is None:
        raise Refusal(f"{kernel} has no source")
    if program.is_kept_apart:
        raise Refusal(f"the library keeps {kernel} apart")
    if target.added_options:
        raise Refusal("the environment adds options to every build")
    whole = program.module() if program.module else module_of(program.source, target)
    if whole is None or kernel not in (function.name for function in whole.functions):
        raise Refusal(f"only the device's compiler can read {kernel}")
    body = KernelBody(kernel, _with_used_variables(reachable(whole, kernel)), _options(program.source.options))
    for node in walk(body.module):
        if not (stays_alone and isinstance(node, ir.BuiltinCall) and node.name in _GROUP_COPIES):
            _check(node, body)
    if target.is_intel_cpu and not program.generated:
        body = _as_intel_builds_it(body, program.source, target)
    if not stays_alone and (refusal := varying_rounding(body, target, program.generated)):
        raise refusal
    return body


def varying_rounding(body: KernelBody, target: Target, is_generated: bool = False) -> Refusal | None:
    """Why its results in a CPU's vector code may differ from those outside it."""
    if not target.is_cpu:
        return None
    varies = "whose rounding on a CPU depends on the code around it"
    for call in find(body.module, ir.BuiltinCall):
        if _VARIES_ON_A_CPU.match(call.name):
            return Refusal(f"{body.name} calls {call.name}, {varies}", call.location)
    if body.options & RELAXED_MATHS:
        return Refusal(f"{body.name} is built with relaxed maths, {varies}")
    if target.is_intel_cpu and not is_generated and (carried := contracted_accumulation(body.module)):
        reason = f"{body.name} adds up floats in a loop, in an order that Intel's compiler would change"
        return Refusal(reason, carried.location)
    return None


def _check(node: ir.Node, body: KernelBody) -> None:
    match node:
        case ir.Opaque(reason):
            raise Refusal(f"{body.name} has {reason}", node.location)
        case ir.BuiltinCall(_, name) if _TIED_TO_THE_LAUNCH.match(name):
            raise Refusal(f"{body.name} calls {name}", node.location)
        case ir.Declare(variable) if variable.space == "global":
            raise Refusal(f'{body.name} uses "{variable.name}", which belongs to its program', node.location)
        case ir.Function(name) if name != body.name:
            if any(each.variable.space in ("local", "constant") for each in find(node, ir.Declare)):
                raise Refusal(f"{body.name} calls the kernel {name}, which has memory of its own", node.location)


def _with_used_variables(module: ir.Module) -> ir.Module:
    used = {variable for function in module.functions for variable in find(function, ir.Variable)}
    for declare in reversed(module.variables):
        if declare.variable in used:
            used.update(find(declare, ir.Variable))
    return replace(module, variables=tuple(declare for declare in module.variables if declare.variable in used))


def _options(options: tuple[str, ...]) -> frozenset[str]:
    try:
        words = iter(shlex.split(" ".join(options)))
    except ValueError:
        raise Refusal("its build options have an open quote") from None
    kept = set()
    for word in words:
        if word in ("-D", "-U", "-I"):
            next(words, None)
        elif not word.startswith(("-D", "-U", "-I")) and word not in _ONLY_FOR_THE_SOURCE:
            kept.add(word)
    if unknown := sorted(word for word in kept if not re.fullmatch(r"-cl-[\w.=-]+", word)):
        raise Refusal(f'it is built with "{unknown[0]}", which only the driver knows')
    return frozenset(kept)


def _as_intel_builds_it(body: KernelBody, source: Source, target: Target) -> KernelBody:
    """The way round that fault changes the rounding of a whole program, and so it must here."""
    whole = read_program(source, target.extensions, target.address_bits)
    if not whole.negations.subtracts:
        return body
    assert whole.module
    if body.options & RELAXED_MATHS:
        raise Refusal(f"{body.name} has relaxed maths, which this runtime may miscompile before a barrier")
    states = (node.contraction for node in walk(whole.module) if isinstance(node, ir.Function | ir.Block))
    if whole.negations.written or {"ON", "DEFAULT"}.intersection(states):
        raise Refusal(f"{body.name} has to be built unoptimised on this runtime", whole.negations.written)
    functions = tuple(replace(function, contraction="OFF") for function in body.module.functions)
    return replace(body, module=replace(body.module, functions=functions))
