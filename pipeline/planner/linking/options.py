"""One set of build options for kernels that were written for several."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.build import Proxy, builtin
from pipeline.ir.kernel.traversal import find, rewrite, walk
from pipeline.ir.kernel.types import Type
from pipeline.ir.target import Target
from pipeline.planner.linking.bodies import RELAXED_MATHS, KernelBody
from pipeline.planner.linking.refusal import Refusal
from pipeline.support.dtypes import Numeric

EXACT_DIVISION = "-cl-fp32-correctly-rounded-divide-sqrt"
_NEVER_DIVIDES = re.compile(
    r"(convert_|vload|vstore|atom|is[a-z]+$|shuffle|read_image)"
    r"|(fabs|f?max|f?min|clamp|floor|ceil|trunc|rint|round|copysign|(bit)?select|signbit|sign|step|fma|mad|dot|nan)$"
)


def shared_options(bodies: Sequence[KernelBody], target: Target) -> tuple[tuple[str, ...], list[KernelBody]]:
    """The options, and the bodies as they have to be under them. Raises Refusal."""
    with_floats = [body for body in bodies if any(is_float(each.type) for each in find(body.module, ir.Expr))]
    maths = _agreed(with_floats, [body.options & RELAXED_MATHS for body in with_floats])
    standards = [{option for option in body.options if option.startswith("-cl-std=")} for body in bodies]
    naming = [number for number, standard in enumerate(standards) if standard]
    standard = _agreed([bodies[number] for number in naming], [frozenset(standards[number]) for number in naming])
    others = [
        body.options - RELAXED_MATHS - own - {EXACT_DIVISION} for body, own in zip(bodies, standards, strict=True)
    ]
    options = maths | standard | _agreed(bodies, others)

    dividing = [body for body in with_floats if _division_in(body)]
    loose = [body for body in dividing if EXACT_DIVISION not in body.options]
    if not loose:
        return tuple(sorted(options | {EXACT_DIVISION} if dividing else options)), list(bodies)
    adapted = [
        _dividing_in_double(body, loose[0], target) if body in dividing and body not in loose else body
        for body in bodies
    ]
    return tuple(sorted(options)), adapted


def is_float(type: Type) -> bool:
    return isinstance(type, Numeric) and type.scalar.startswith("float")


def _agreed(bodies: Sequence[KernelBody], options: Sequence[frozenset[str]]) -> frozenset[str]:
    for body, own in zip(bodies, options, strict=True):
        if own != options[0]:
            raise Refusal(f"{bodies[0].name} and {body.name} differ in the build option {min(own ^ options[0])}")
    return options[0] if options else frozenset()


def _is_single(type: Type) -> bool:
    return isinstance(type, Numeric) and type.scalar == "float32"


def _may_divide(node: ir.Node) -> bool:
    match node:
        case ir.BinaryOp(type, "/") | ir.Assign(_, _, ir.Expr(type), "/"):
            return _is_single(type)
        case ir.BuiltinCall(_, name, arguments):
            return any(_is_single(each.type) for each in arguments) and not _NEVER_DIVIDES.match(name)
    return False


def _division_in(body: KernelBody) -> ir.Node | None:
    return next(filter(_may_divide, walk(body.module)), None)


def _dividing_in_double(body: KernelBody, other: KernelBody, target: Target) -> KernelBody:
    """A quotient or root of floats that is worked out in double rounds to the exact result.

    The operands are scaled, or the compiler would go back to floats.
    """

    def wide(operand: ir.Expr, scale: int) -> Proxy:
        return Proxy(operand).to(Numeric("float64", Proxy(operand).numeric.lanes)) * scale

    def exact(node: ir.Node) -> ir.Node | None:
        if not _may_divide(node):
            return None
        match node:
            case ir.BinaryOp(type, _, left, right) if target.has_double:
                return (wide(left, 2) / wide(right, 2)).to(type).node
            case ir.BuiltinCall(type, "sqrt", (operand,)) if target.has_double:
                scaled = wide(operand, 4)
                return (builtin("sqrt", scaled.type, scaled) * 0.5).to(type).node
        raise Refusal(f"{body.name} is built to divide exactly, and {other.name} is not", node.location)

    module = rewrite(body.module, exact)
    return replace(body, module=replace(module, extensions=tuple(dict.fromkeys([*module.extensions, "cl_khr_fp64"]))))
