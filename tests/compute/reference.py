"""Compute statements as NumPy carries them out, and a way to compare many of them in one run."""

import json
import os
import re
from dataclasses import replace
from functools import partial, reduce

import numpy as np
from support import run_spec

from pipeline.runtime.machine import OpenCLMachine

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
FLOATS = ["float16", "float32", "float64"]
DTYPES = ["bool", *INTEGERS, *FLOATS]
# Every generated kernel costs a build, so by default some tests take a sample of the types.
EXHAUSTIVE = bool(os.environ.get("PIPELINE_EXHAUSTIVE"))

_FLOAT_FUNCTIONS = ["sqrt", "exp", "log", "log2", "sin", "cos", "tan", "tanh", "atan2", "hypot"]
_FLOAT_FUNCTIONS += ["log10", "log1p", "expm1", "arcsin", "arccos", "arctan", "sinh", "cosh"]
_INEXACT = re.compile(r"\*\*|\b(pow|" + "|".join(_FLOAT_FUNCTIONS) + r")\(")
_MOST_ULP = 16  # the loosest bound that OpenCL sets, which is that of pow
_EITHER_ZERO = re.compile(r"\b(min|max|minimum|maximum|clip|sum|mean)\(")  # NumPy's own answer hangs on the processor


def pretend(monkeypatch, **facts):
    """Plan for a device with other facts, and run on the real one."""
    real = OpenCLMachine.target
    monkeypatch.setattr(OpenCLMachine, "target", lambda *arguments: replace(real(*arguments), **facts))


def awkward(dtype, count=23):
    """The values of a type on which implementations differ, padded with ordinary ones."""
    if dtype == "bool":
        return np.arange(count) % 2 == 1
    if dtype in FLOATS:
        info = np.finfo(dtype)
        special = [np.nan, np.inf, -np.inf, 0.0, -0.0, info.max, info.min, info.tiny, info.smallest_subnormal]
        return np.array([*special, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 2, 3, -7, 0.1, 255.5, -128.75, 1000], dtype)
    info = np.iinfo(dtype)
    special = [info.min, info.min + 1, info.max, info.max - 1, info.max // 2 + 1, info.bits - 1, info.bits]
    ordinary = [0, 1, 2, 3, 5, 7, 10, 33, 65, 100, 127, -1, -2, -3, -7, -100]
    return np.array([value % 2**64 for value in special + ordinary], np.uint64).astype(dtype)


def pairs(first, second):
    """Two arrays that hold every pair of awkward values. Their length is no multiple of a vector's."""
    return [grid.ravel() for grid in np.meshgrid(awkward(first), awkward(second))]


def _cast(dtype, value):
    value = np.asarray(value)
    if value.dtype.kind != "f" or dtype not in INTEGERS:
        return value.astype(dtype)
    info = np.iinfo(dtype)
    saturated = [0 if item != item else int(min(max(item, info.min), info.max)) for item in value.ravel().tolist()]
    return np.array(saturated, dtype).reshape(value.shape)


def _float_function(name, *operands):
    function = getattr(np, name)
    dtype = np.promote_types(function(*operands).dtype, np.float32)
    return function(*(np.asarray(operand).astype(dtype) for operand in operands))


def _extreme(pairwise, *operands):
    return reduce(pairwise, operands) if operands[1:] else pairwise.reduce(operands[0], axis=None).reshape(1)


def _rounding(function, value, *digits):
    return function(value, *digits) if value.dtype.kind == "f" or digits else value


def _ceil_div(value, divisor):
    return value // divisor + (value % divisor != 0)


NUMPY = {
    **{dtype: partial(_cast, dtype) for dtype in DTYPES},
    **{name: partial(_float_function, name) for name in _FLOAT_FUNCTIONS},
    **{name: partial(_rounding, getattr(np, name)) for name in ("round", "floor", "ceil")},
    **{name: getattr(np, name) for name in ("abs", "where", "clip", "isnan", "pow", "pi", "inf", "nan")},
    **{name: lambda array, name=name: getattr(np, name)(array).reshape(1) for name in ("sum", "mean", "any", "all")},
    **{name: getattr(np, name) for name in ("sign", "isinf", "isfinite", "minimum", "maximum", "roll", "flip")},
    "min": partial(_extreme, np.minimum),
    "max": partial(_extreme, np.maximum),
    "int": partial(_cast, "int64"),
    "float": partial(_cast, "float64"),
    "ceil_div": _ceil_div,
    "round_up": lambda value, step: _ceil_div(value, step) * step,
}


def evaluate(expression, names):
    with np.errstate(all="ignore"):
        return np.atleast_1d(eval(expression, dict(NUMPY), dict(names)))


def is_defined(expression, names):
    try:
        evaluate(expression, names)
    except (TypeError, OverflowError, ValueError):
        return False
    return True


def difference(text, found, wanted):
    """How a result differs from NumPy's, or None. Only functions that OpenCL lets round may be inexact."""
    if (found.dtype, found.shape) != (wanted.dtype, wanted.shape):
        return f"{text}: {found.dtype} {found.shape}, not {wanted.dtype} {wanted.shape}"
    same = found == wanted
    if wanted.dtype.kind == "f":
        with np.errstate(all="ignore"):
            if _INEXACT.search(text):
                same |= abs(found - wanted) <= _MOST_ULP * abs(np.spacing(wanted))
            elif not _EITHER_ZERO.search(text):
                same &= np.signbit(found) == np.signbit(wanted)
    same |= np.isnan(found) & np.isnan(wanted)
    if same.all():
        return None
    wrong = np.flatnonzero(~same)[:4]
    return f"{text}: at {wrong} found {found.ravel()[wrong]}, not {wanted.ravel()[wrong]}"


def _spec(buffers, statements, late):
    """With `late`, the statements stand in loops of one pass, whose indices are not known when they are planned."""
    task = f"{{ compute = {json.dumps(chr(10).join(statements))} }}"
    for name, value in late.items():
        task = f'{{ for = "{name} in [{value}]", body = [{task}] }}'
    return f"tasks = [{task}]\n[buffers]\n" + "".join(f"{name} = {{ {keys} }}\n" for name, keys in buffers.items())


def results(folder, expressions, inputs, late=None, **options):
    """The value of each expression on the device."""
    buffers = dict.fromkeys(inputs, "input = true") | {f"r{n}": "output = true" for n in range(len(expressions))}
    statements = [f"r{number} = {expression}" for number, expression in enumerate(expressions)]
    outputs = run_spec(folder, _spec(buffers, statements, late or {}), inputs, **options)
    return [outputs[f"r{number}"] for number in range(len(expressions))]


def check_expressions(folder, expressions, inputs, late=None, **options):
    assert expressions
    names = inputs | (late or {})
    found = results(folder, expressions, inputs, late, **options)
    wrong = [difference(text, value, evaluate(text, names)) for text, value in zip(expressions, found, strict=True)]
    assert not any(wrong), "\n".join(filter(None, wrong))


def check_statements(folder, statements, inputs, late=None, **options):
    """Carry out assignments to the inputs, and compare what they hold in the end."""
    buffers = dict.fromkeys(inputs, "input = true, output = true")
    found = run_spec(folder, _spec(buffers, statements, late or {}), inputs, **options)
    wanted = {name: array.copy() for name, array in inputs.items()}
    for statement in statements:
        target, value = statement.split(" = ", 1)
        names = wanted | (late or {})
        names["value"] = evaluate(value, names).copy()
        one = np.ndim(eval(target, {}, names)) == 0
        exec(f"{target} = value[0]" if one else f"{target}[...] = value", {}, names)
    wrong = [difference(name, found[name], wanted[name]) for name in inputs]
    assert not any(wrong), "\n".join(filter(None, wrong))
