"""Every operator, function and cast, on awkward values, against NumPy."""

import re
from itertools import product

import numpy as np
import pytest
from compute.reference import (
    DTYPES,
    EXHAUSTIVE,
    FLOATS,
    awkward,
    check_expressions,
    evaluate,
    is_defined,
    pairs,
    pretend,
    results,
)
from graphs.generator import write
from planner.planning import Imaginary, plan_of
from support import write_spec

import pipeline
from pipeline.frontend.resolve import Request, resolve
from pipeline.frontend.resolve.request import NominalMachine
from pipeline.ir.target import Target

OPERATORS = ["+", "-", "*", "/", "//", "%", "<<", ">>", "&", "|", "^", "==", "!=", "<", "<=", ">", ">="]
EXACT = [
    *(f"a {operator} b" for operator in OPERATORS),
    *("-a", "+a", "~a", "abs(a)", "isnan(a)", "round(a)", "floor(a)", "ceil(a)"),
    *("min(a, b)", "max(a, b)", "where(a, b, a)", "clip(a, b, d)", "ceil_div(a, b)", "round_up(a, b)"),
]
FUNCTIONS = [
    *(f"{name}(a)" for name in ("sqrt", "exp", "log", "log2", "sin", "cos", "tan", "tanh")),
    *("atan2(a, b)", "hypot(a, b)"),
]


def operands(dtype):
    """`c` is an exponent that NumPy accepts."""
    a, b = pairs(dtype, dtype)
    return {"a": a, "b": b, "c": b if dtype in FLOATS else np.maximum(b, b.dtype.type(0)), "d": b[::-1].copy()}


def check_operators(folder, dtype, window=""):
    inputs = operands(dtype)
    expressions = [*EXACT, "a ** c", *(f"{other}(a)" for other in DTYPES)]
    defined = [text for text in expressions if is_defined(text, inputs)]
    if window:
        inputs = {name: np.repeat(array, 2) for name, array in inputs.items()}
        defined = [windowed(text, window) for text in defined]
    check_expressions(folder, defined, inputs)


def windowed(text, window):
    return re.sub(r"\b[a-d]\b", rf"\g<0>{window}", text)


@pytest.mark.parametrize("dtype", DTYPES if EXHAUSTIVE else ["bool", "int64", "float16", "float64"])
def test_operators_and_casts(tmp_path, dtype):
    check_operators(tmp_path, dtype)


@pytest.mark.parametrize("dtype", DTYPES if EXHAUSTIVE else ["uint8", "float32"])
def test_operators_and_casts_in_a_gpus_kernels(tmp_path, monkeypatch, dtype):
    pretend(monkeypatch, is_cpu=False)
    check_operators(tmp_path, dtype)


@pytest.mark.parametrize("dtype", DTYPES if EXHAUSTIVE else ["int8", "uint32"])
def test_operators_and_casts_without_vectors(tmp_path, dtype):
    check_operators(tmp_path, dtype, window="[::2]")


@pytest.mark.parametrize("dtype", DTYPES if EXHAUSTIVE else ["float32"])
def test_functions(tmp_path, dtype):
    check_expressions(tmp_path, FUNCTIONS, operands(dtype))


def test_a_large_angle_does_not_spoil_its_neighbours(tmp_path):
    a = np.array([[1e-3, 2.0**exponent] * 8 for exponent in range(40)], "float32")
    check_expressions(tmp_path, ["sin(a)", "cos(a)", "tan(a)"], {"a": a})


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_awkward_value_in_any_lane_spoils_no_other(tmp_path, monkeypatch, dtype):
    pretend(monkeypatch, vector_width=16)
    alone = np.eye(16, dtype=bool)
    a, b = (
        np.where(alone, values[:, None, None], ordinary).ravel()
        for values, ordinary in zip(pairs(dtype, dtype), (3.0, 2.5), strict=True)
    )
    check_expressions(tmp_path, ["a ** b", "a ** 2.2", "2.2 ** b", *FUNCTIONS], {"a": a, "b": b})


def test_result_types_are_numpys(tmp_path):
    """Every pair of types and of Python numbers. Where NumPy refuses, so does `check`."""
    arrays = {f"x{dtype}": np.ones(2, dtype) for dtype in DTYPES}
    sides = [*arrays, "True", "3", "1.5"]
    forms = ["{} + {}", "{} - {}", "{} / {}", "{} // {}", "{} << {}", "{} & {}", "{} < {}", "hypot({}, {})"]
    forms += ["pow({}, {})", "max({}, {})", "where(xbool, {}, {})"]
    expressions = [form.format(*pair) for form in forms for pair in product(sides, sides) if arrays.keys() & pair]
    buffers = "".join(f'{name} = {{ dtype = "{array.dtype}", shape = 2 }}\n' for name, array in arrays.items())

    def outcome(texts):
        statements = "\n".join(f"r{number} = {text}" for number, text in enumerate(texts))
        spec = write_spec(tmp_path, f"[buffers]\n{buffers}[[tasks]]\ncompute = '''\n{statements}'''")
        return resolve(spec, Request(machine=NominalMachine()))

    defined = [text for text in expressions if is_defined(text, arrays)]
    graph = outcome(defined).complete()
    found = {text: str(graph.buffers[f"r{number}"].element) for number, text in enumerate(defined)}
    assert found == {text: evaluate(text, arrays).dtype.name for text in defined}
    undefined = [text for text in expressions if text not in found]
    for start in range(0, len(undefined), 100):  # only so many errors are reported at once
        some = undefined[start : start + 100]
        assert [error.code for error in outcome(some).errors] == ["compute-type"] * len(some)


def test_mixed_types(tmp_path):
    mixes = [("int64", "uint64"), ("uint64", "int8"), ("int32", "uint32"), ("int16", "float16"), ("bool", "int8")]
    for first, second in product(DTYPES, DTYPES) if EXHAUSTIVE else ():
        mixes += [(first, second)] if first < second else []
    inputs = {f"a{dtype}": pairs(dtype, dtype)[0] for dtype in DTYPES}
    inputs |= {f"b{dtype}": pairs(dtype, dtype)[1] for dtype in DTYPES}
    forms = ["a{} + b{}", "a{} < b{}", "a{} == b{}", "a{} >= b{}", "where(bbool, a{}, b{})"]
    check_expressions(tmp_path, [form.format(*mix) for mix in mixes for form in forms], inputs)


@pytest.mark.parametrize("late", [False, True], ids=["known", "late"])
def test_python_numbers_take_the_arrays_type(tmp_path, late):
    inputs = {"u": awkward("uint8"), "q": awkward("uint64"), "h": awkward("float16"), "f": awkward("float32")}
    inputs["m"] = awkward("bool")
    numbers = {"three": 3, "tenth": 0.1, "minus": -1, "large": 300, "yes": True}
    expressions = [
        *("u + three", "three - u", "u // three", "u % three", "u << three", "u ** three", "u * tenth", "u / three"),
        *("u < large", "u == minus", "minus < u", "q > minus", "q == minus", "clip(u, minus, large)", "u + yes"),
        *("h * tenth", "h + large", "f * tenth", "f == tenth", "f // three", "f % minus", "max(f, three)"),
        *("m + three", "m & yes", "m * tenth", "m == three", "where(m, three, tenth)", "where(m, u, three)"),
        *("f * float64(tenth)", "u + int16(large)", "where(yes, u, f)", "u + uint8(large)"),
    ]
    if not late:
        for name, value in numbers.items():
            expressions = [text.replace(name, f"({value})") for text in expressions]
    check_expressions(tmp_path, expressions, inputs, numbers if late else None)


def test_powers_and_rounding_to_digits(tmp_path):
    inputs = {"f": awkward("float32"), "d": awkward("float64"), "n": awkward("int16")}
    expressions = ["f ** 2", "f ** 0.5", "f ** -1", "f ** 0", "f ** 3", "2 ** f", "n ** 2", "n ** 0", "n ** 0.5"]
    expressions += ["round(d, 1)", "round(f, -1)", "round(n, 1)", "round(n // 2, -1)", "int(f)", "float(n)"]
    check_expressions(tmp_path, expressions, inputs)


def test_logic_on_arrays_is_elementwise(tmp_path):
    a, b = pairs("float32", "int8")
    found = results(tmp_path, ["a and b", "a or b", "not a", "a if b else 7", "0 < a < b"], {"a": a, "b": b})
    wanted = [np.logical_and(a, b), np.logical_or(a, b), np.logical_not(a), np.where(b, a, 7), (a > 0) & (a < b)]
    for ours, theirs in zip(found, wanted, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_rounding_happens_once(tmp_path):
    """Just above the middle of two halves, a double that went through float would be rounded down."""
    rng = np.random.default_rng(0)
    inputs = {"d": np.full(301, 1 + 2.0**-11 + 2.0**-40), "big": np.full(301, 2**60 + 2**36 + 1)}
    inputs |= {name: rng.uniform(1, 2, 301).astype("float32") for name in "abc"}
    inputs["wide"] = rng.uniform(2**22, 2**24, 301).astype("float32")
    check_expressions(tmp_path, ["float16(d)", "float32(big)", "a * b + c", "wide // a", "a / b"], inputs)


def test_float32_stands_in_where_there_is_no_double(tmp_path, monkeypatch):
    pretend(monkeypatch, has_double=False)
    n = np.arange(1, 40, dtype="int32")
    with pytest.warns(UserWarning, match="no-double"):
        found = results(tmp_path, ["n / 4", "sqrt(n) * 0.5", "mean(n)", "int32(n * 0.5)", "float16(n / 4)"], {"n": n})
    wanted = [n / 4, np.sqrt(n) * 0.5, [20], n // 2, n / 4]
    assert [array.dtype.name for array in found] == ["float32", "float32", "float32", "int32", "float16"]
    for ours, theirs in zip(found, wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-6)


def test_no_kernel_names_double_where_there_is_none(tmp_path):
    spec = {
        "buffers": {"n": {"dtype": "int32", "shape": 1 << 20, "fill": "int32(i / 3)"}, "r": {"output": True}},
        "tasks": [{"compute": "r = float16(n - mean(n)) // 0.3 + sum(n[:2] * [0.5, 1.5]) + int64(n / 3)"}],
    }
    single = Target(has_double=False)
    outcome = resolve(write(tmp_path, spec), Request(machine=Imaginary({"default": single})))
    assert {warning.code for warning in outcome.warnings} == {"no-double"}
    (program,) = plan_of(tmp_path, spec, single).graph.programs.values()
    assert "double" not in program.source.text

    spec["buffers"]["r"] |= {"dtype": "float64", "shape": 1 << 20}
    with pytest.raises(pipeline.SpecError, match='"r" holds float64, but a nominal device has no double'):
        plan_of(tmp_path, spec, single)


def test_an_expression_may_be_deeper_than_pythons_stack(tmp_path):
    value = "a"
    for _ in range(20):
        value = f"max({value}, {', '.join(['a'] * 60)})"
    spec = {"buffers": {"a": {"values": [1, 2]}, "r": {"output": True}}, "tasks": [{"compute": f"r = {value}"}]}
    (program,) = plan_of(tmp_path, spec).graph.programs.values()
    assert program.source.text.count("max(") == 1200


@pytest.mark.parametrize(
    ("statement", "code"),
    [
        ("u = f", "compute-cast"),
        ("u = u / 2", "compute-cast"),
        ("u = 1.5", "compute-cast"),
        ("u = u + 300", "compute-type"),
        ("u = u ** -1", "compute-type"),
        ("u = u + 1", "integer-wrap"),
        ("u = u[:2]", "broadcast"),
        ("f = f + f[:3]", "broadcast"),
        ("f = max(f[:0])", "empty-reduction"),
        ("f[4] = 0", "index-range"),
        ("f[::0] = 0", "index-range"),
        ("f = f[0, 0]", "index-range"),
        ("f[:1] = u[1:].view('float32')", "view-type"),
        ("f = f[0.5]", "not-integer"),
        ("f = [f, f]", "compute-type"),
        ("f = 'text'", "compute-type"),
    ],
)
def test_mistakes_are_named(tmp_path, statement, code):
    buffers = 'u = { dtype = "uint8", shape = 4, fill = 1, output = true }\n'
    buffers += 'f = { dtype = "float32", shape = 4, fill = 1, output = true }\n'
    spec = write_spec(tmp_path, f'[buffers]\n{buffers}[[tasks]]\ncompute = "{statement}"')
    assert [diagnostic.code for diagnostic in pipeline.check(spec)] == [code]


@pytest.mark.parametrize("value", ["u // 2 + 1", "(u & 15) * 17", "max(u, 1) - 1", "(u >> 4) << 4", "int16(u) * 100"])
def test_arithmetic_that_cannot_wrap_draws_no_warning(tmp_path, value):
    buffers = 'u = { dtype = "uint8", shape = 4, fill = 1 }\nr = { output = true }\n'
    assert pipeline.check(write_spec(tmp_path, f'[buffers]\n{buffers}[[tasks]]\ncompute = "r = {value}"')) == []
