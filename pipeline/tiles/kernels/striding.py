"""Gives each pass of a grid-stride loop a work-item of its own: one that strides over a buffer fits in no tile."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from math import prod
from typing import NamedTuple

from pipeline.ir.footprints.accesses import TracedLoop, accesses_of
from pipeline.ir.footprints.sets.affine import Affine, OutOfSteps
from pipeline.ir.footprints.sets.evaluation import cases_of, cells_where
from pipeline.ir.footprints.sets.executions import Executions
from pipeline.ir.footprints.sets.integers import limits_of
from pipeline.ir.footprints.trace import footprint_of
from pipeline.ir.footprints.trace.variables import assigned_in, escaping
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.build import ULONG, BlockBuilder, Proxy, query, value
from pipeline.ir.kernel.traversal import find, rewrite, walk
from pipeline.planner.blocking.sites import site_at
from pipeline.planner.linking.callees import constant_axis
from pipeline.tiles.kernels.code import SitedKernel
from pipeline.tiles.kernels.questions import LaunchFacts
from pipeline.tiles.kernels.sharing import shared_total
from pipeline.tiles.kernels.touches import touches_of


class Stride(NamedTuple):
    """A loop that starts at a work-item's id in `dimension`, and steps over the whole range, or a multiple of both."""

    loop: TracedLoop
    dimension: int
    step: int
    passes: int  # the most; its test fails on every pass after the first on which it does


@lru_cache(maxsize=256)
def stride_of(facts: LaunchFacts) -> Stride | None:
    loops = dict.fromkeys(access.loops[0] for access in facts.code.traced.accesses if access.loops)
    try:
        return next(filter(None, (_stride(facts, loop) for loop in loops)), None)
    except OutOfSteps:
        return None


def _stride(facts: LaunchFacts, loop: TracedLoop) -> Stride | None:
    if len(loop.counters) != 1 or (counter := loop.counters[0]).step is None:
        return None
    whole = Executions(facts.launch).whole
    match cases_of(counter.start, whole), cases_of(counter.step, whole):
        case [(_, Affine(_, ((dimension, slope),)) as start)], [(_, Affine(step, ()))]:
            if dimension >= len(facts.sizes) or slope <= 0 or step != slope * facts.sizes[dimension]:
                return None
        case _:
            return None
    first, most = start.extremes(whole.box)[0], limits_of(counter.variable.type)[1]

    def runs(last: int) -> list[tuple[int, int] | None]:
        """The counter's values up to `last` that pass the test. None stands for some that hang on something else."""
        cell = whole.copy()
        ((symbol, _),) = (place := cell.coordinate((first, last))).terms
        parts = cells_where(loop.condition, cell.rebound(whole.variables | {counter.variable: place}))
        is_plain = (all(own == symbol for guard in part.guards for own, _ in guard.terms) for part in parts)
        return [
            part.box[symbol] if plain and part.is_exact else None for part, plain in zip(parts, is_plain, strict=True)
        ]

    last = next((run[1] for run in runs(most) if run and run[0] == first), most)
    if last + step > most or runs(last + step) != [(first, last)] or last - first < step:
        return None
    return Stride(loop, dimension, step, (last - first) // step + 1)


@lru_cache(maxsize=256)
def unstrided(facts: LaunchFacts) -> LaunchFacts:
    """The same launch, unless the passes of its loop are proved to need nothing of each other."""
    code, stride = facts.code, stride_of(facts)
    if stride is None or code.cooperates or not code.body.entry.body.statements:
        return facts
    *before, loop = code.body.entry.body.statements
    if not isinstance(loop, ir.For) or not _holds_all_effects(code, stride, [*before, *loop.start]):
        return facts
    counter = _only_carried(code.body.entry, loop)
    if counter is None or counter.name != stride.loop.counters[0].variable.name:
        return facts
    if any(constant_axis(each.axis) is None for each in find(code.body.module, ir.WorkItemQuery)):
        return facts
    sizes = tuple(size * stride.passes if n == stride.dimension else size for n, size in enumerate(facts.sizes))
    spread = facts._replace(code=_one_pass(facts, stride, before, loop, counter), sizes=sizes)
    try:
        return spread if _keep_apart(spread, stride.dimension) else facts
    except OutOfSteps:
        return facts


def _with_entry(module: ir.Module, name: str, statements: list[ir.Stmt]) -> ir.Module:
    functions = (
        replace(each, body=replace(each.body, statements=tuple(statements))) if each.name == name else each
        for each in module.functions
    )
    return replace(module, functions=tuple(functions))


def _holds_all_effects(code: SitedKernel, stride: Stride, before: list[ir.Stmt]) -> bool:
    """Whether the kernel's last statement is that loop, nothing else writes, and nothing leaves it early."""
    early = accesses_of(footprint_of(code.kernel, _with_entry(code.body.module, code.body.name, before)))
    stores = [each for each in code.traced.accesses if each.writes and each.storage.space == "global"]
    return (
        early.is_complete
        and not any(each.writes and each.storage.space == "global" for each in early.accesses)
        and bool(stores)
        and all(each.loops[:1] == (stride.loop,) for each in stores)
        and isinstance(stride.loop.repeats, ir.Number)
        and bool(stride.loop.repeats.value)
    )


def _only_carried(entry: ir.Function, loop: ir.For) -> ir.Variable | None:
    """The variable whose value goes from one pass to the next, if there is just one."""
    own = {each.variable for each in find(loop.body, ir.Declare)}
    if escaping(entry) - own - {None} or assigned_in(loop.condition):
        return None
    carried = [each for each in assigned_in(loop.step, loop.body) if each not in own and not _is_set_anew(each, loop)]
    return carried[0] if len(carried) == 1 else None


def _is_set_anew(variable: ir.Variable, loop: ir.For) -> bool:
    """Whether each pass assigns it before any other use, as in code that declares everything at the top."""

    def is_in(node: ir.Node | None) -> bool:
        return node is not None and variable in find(node, ir.Variable)

    first = next(filter(is_in, loop.body.statements), None)
    match next(filter(is_in, first.start), None) if isinstance(first, ir.For) else first:
        case ir.Evaluate(ir.Assign(_, place, new, "")) if place is variable:
            return not any(map(is_in, (new, loop.condition, loop.step)))
    return False


def _one_pass(
    facts: LaunchFacts, stride: Stride, before: list[ir.Stmt], loop: ir.For, counter: ir.Variable
) -> SitedKernel:
    """The kernel for a range that is `passes` times as long. It still sees the ids and sizes of the true one."""
    code, dimension = facts.code, stride.dimension
    size, offset = facts.sizes[dimension], facts.offset[dimension]

    def true_answer(node: ir.Node) -> ir.Node | None:
        if not isinstance(node, ir.WorkItemQuery) or constant_axis(node.axis) != dimension:
            return None
        position = (Proxy(replace(node, query="global_id")) - offset) % size
        match node.query:
            case "global_id":
                return value(position + offset)
            case "group_id" if facts.local:
                return value(position / facts.local[dimension])
            case "local_id" if facts.local:
                return value(position % facts.local[dimension])
            case "global_size" | "num_groups":
                return value(Proxy(node) / stride.passes)
        return None

    *before, loop = (rewrite(each, true_answer) for each in (*before, loop))  # type: ignore[assignment]
    size_type = next(find(code.body.module, ir.WorkItemQuery)).type
    number = (query("global_id", size_type, dimension).to(ULONG) - offset) / size  # type: ignore[arg-type]
    once = BlockBuilder()
    once.add(*loop.start)
    once.assign(Proxy(counter), (Proxy(counter).to(ULONG) + number * stride.step).to(counter.type))
    assert loop.condition is not None
    with once.if_(loop.condition):
        once.add(ir.DoWhile(loop.body, value(0)))
    module = _with_entry(rewrite(code.body.module, true_answer), code.body.name, [*before, once.block()])
    kernel = replace(code.kernel, footprint=footprint_of(code.kernel, module))
    return replace(code, body=replace(code.body, module=module), kernel=kernel)


def _literal(expression: ir.Expr) -> ir.Expr | None:
    return expression if all(isinstance(each, ir.Number | ir.Convert) for each in walk(expression)) else None


def _keep_apart(facts: LaunchFacts, dimension: int) -> bool:
    """Whether the order of the work-items along that dimension cannot matter. Raises OutOfSteps."""
    code = facts.code
    constants: dict[int | None, ir.Expr] = {
        site: number
        for each in find(code.body.module, ir.Assign)
        if (site := site_at(each.place.location)) is not None and (number := _literal(each.value))
    }
    for array in facts.arrays:
        accesses = [access for name, _ in array.starts for access in code.traced.of(name)]
        stored = {constants.get(site_at(each.location)) for each in accesses if not each.reads}
        if not any(access.writes for access in accesses):
            continue
        if len(stored) <= 1 and None not in stored and shared_total(facts, array):
            continue
        touches = touches_of(Executions(facts.launch), array._replace(shape=(prod(array.shape),)))
        stores = [each for each in touches if each.access.writes]
        if any(each.may_meet(store, Affine.of(dimension)) for each in touches for store in stores):
            return False
    return code.traced.is_complete
