"""Scalar functions for the operations on which C and NumPy disagree. Each writes a body, and gives its result."""

from __future__ import annotations

from collections.abc import Callable

from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.build import UINT, ULONG, BlockBuilder, Proxy, builtin, choose, number
from pipeline.ir.kernel.types import VOID, Pointer
from pipeline.support.dtypes import Numeric


def helper_function(operation: str, type: Numeric) -> ir.Function:
    parameters = tuple(ir.Variable(type, name) for name in ("a" if operation == "round_to_half" else "ab"))
    bodies = _FLOAT if type.scalar.startswith("float") else _SIGNED if type.scalar.startswith("int") else _UNSIGNED
    code = BlockBuilder()
    code.return_(bodies[operation](code, *map(Proxy, parameters)).to(type))
    return ir.Function(f"{operation}_{type.c_name}", type, parameters, code.block(), contraction="OFF")


def _return_if(code: BlockBuilder, condition: Proxy, result: Proxy) -> None:
    with code.if_(condition):
        code.return_(result)


def _wrapping(a: Proxy) -> Proxy:
    return a.to(ULONG if a.numeric.itemsize == 8 else UINT)


def _bits(a: Proxy) -> int:
    return 8 * a.numeric.itemsize


def _differ_in_sign(a: Proxy, b: Proxy) -> Proxy:
    return (a < 0).ne(b < 0)


def _signed_floor_divide(code: BlockBuilder, a: Proxy, b: Proxy) -> Proxy:
    _return_if(code, b.eq(0), number(0, a.type))
    _return_if(code, b.eq(-1), (0 - _wrapping(a)).to(a.type))
    quotient = a / b
    return quotient - (a % b).ne(0).and_(_differ_in_sign(a, b)).to(quotient.type)


def _signed_remainder(code: BlockBuilder, a: Proxy, b: Proxy) -> Proxy:
    _return_if(code, b.eq(0).or_(b.eq(-1)), number(0, a.type))
    rest = code.declare("rest", (a % b).to(a.type))
    return choose(rest.ne(0).and_(_differ_in_sign(rest, b)), rest + b, rest)


def _left_shift(code: BlockBuilder, a: Proxy, b: Proxy) -> Proxy:
    return choose(b.to(ULONG) < _bits(a), (_wrapping(a) << b).to(a.type), 0)


def _signed_power(code: BlockBuilder, a: Proxy, b: Proxy) -> Proxy:
    _return_if(code, b < 0, choose(a.eq(1).or_(a.eq(-1)), choose(b & 1, a, 1), 0).to(a.type))
    return _power(code, a, b)


def _power(code: BlockBuilder, a: Proxy, b: Proxy) -> Proxy:
    base = code.declare("base", _wrapping(a))
    result = code.declare("result", number(1, base.type))
    with code.while_(b.ne(0)):
        with code.if_(b & 1):
            code.assign(result, base, "*")
        code.assign(b, 1, ">>")
        code.assign(base, base, "*")
    return result


def _zero_like(sign: Proxy) -> Proxy:
    return builtin("copysign", sign.type, number(0, sign.type), sign)


def _float_floor_divide(code: BlockBuilder, a: Proxy, b: Proxy) -> Proxy:
    _return_if(code, b.eq(0), a / b)
    rest = code.declare("rest", builtin("fmod", a.type, a, b))
    exact = code.declare("exact", (a - rest) / b)
    with code.if_(rest.ne(0).and_(_differ_in_sign(rest, b))):
        code.assign(exact, 1, "-")
    _return_if(code, exact.eq(0), _zero_like(a / b))
    whole = code.declare("whole", builtin("floor", a.type, exact))
    return choose(exact - whole > 0.5, whole + 1, whole)


def _float_remainder(code: BlockBuilder, a: Proxy, b: Proxy) -> Proxy:
    rest = code.declare("rest", builtin("fmod", a.type, a, b))
    _return_if(code, rest.eq(0), _zero_like(b))
    return choose(_differ_in_sign(rest, b), rest + b, rest)


def _round_to_half(code: BlockBuilder, a: Proxy) -> Proxy:
    half = code.reserve("bits", Numeric("uint16")).address("private").to(Pointer(Numeric("float16"), "private"))
    code.evaluate(builtin("vstore_half_rte", VOID, a, 0, half))
    return builtin("vload_half", Numeric("float32"), 0, half)


_SIGNED: dict[str, Callable[..., Proxy]] = {
    "floor_divide": _signed_floor_divide,
    "remainder": _signed_remainder,
    "left_shift": _left_shift,
    "right_shift": lambda code, a, b: a >> choose(b.to(ULONG) < _bits(a), b, _bits(a) - 1),
    "power": _signed_power,
}
_UNSIGNED: dict[str, Callable[..., Proxy]] = {
    "floor_divide": lambda code, a, b: choose(b.eq(0), 0, a / b),
    "remainder": lambda code, a, b: choose(b.eq(0), 0, a % b),
    "left_shift": _left_shift,
    "right_shift": lambda code, a, b: choose(b < _bits(a), a >> b, 0),
    "power": _power,
}
_FLOAT: dict[str, Callable[..., Proxy]] = {
    "floor_divide": _float_floor_divide,
    "remainder": _float_remainder,
    "round_to_half": _round_to_half,
}
