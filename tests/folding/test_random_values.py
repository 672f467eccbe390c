"""A folded loop works out random expressions as Python does, to the bit."""

import json
import math
import os
import random

import numpy as np
import pytest
from folding.jobs import job_of, note, said
from folding.random_loops import KERNELS, toml
from numpy.testing import assert_array_equal

import pipeline
from pipeline.expr.functions import FUNCTIONS
from pipeline.runtime.execute import folds

FIRST = int(os.environ.get("PIPELINE_FIRST_SEED", "0"))
COUNT = int(os.environ.get("PIPELINE_RANDOM_GRAPHS", "2"))
PASSES, EXPRESSIONS = 200, 6
INTEGERS = [0, 1, -1, 2, 3, -7, 31, 62, 64, 255, 1025, 2**24 + 1, 2**31, -(2**31), 2**53 + 1, 2**61, -(2**61), 2**62]
FLOATS = [0.0, -0.0, 0.5, -0.5, 1.5, 2.5, -3.0, 0.1, 1e-40, 5e-324, 2.0**31, 2.0**53, 2.0**61, -1e19, 1e39, 1e300]
# In these, I stands for an integer, F for a float, B for a truth value and N for any number.
FORMS = {
    "I": [
        *(f"(I {operator} I)" for operator in ("+", "-", "*", "//", "%", "&", "|", "^")),
        "(I << I % 70)", "(I >> I % 70)", "(I ** (I % 5))", "(I // -7)", "(I % 1024)", "(-I)", "(~I)", "abs(I)",
        "ceil_div(I, I)", "round_up(I, I)", "min(I, I, I)", "max(I, I)", "clip(I, I, I)", "(I if B else I)", "(I or I)",
        "(I and I)", "where(N, I, I)", "[I, I, I][I % 6 - 3]", "floor(F)", "ceil(N)", "round(F)", "int(F)", "(B + B)",
        "uint8(N)", "int32(N)", "uint64(N)", "(-B)",
    ],
    "F": [
        "(F + N)", "(N - F)", "(F * N)", "(N / N)", "(-F)", "abs(F)", "sqrt(abs(N))", "float(N)", "float32(N)",
        "min(F, F)", "max(F, F)", "(F if N else F)", "(F * F + F)", "(max(F, I) * F)", "clip(F, F, F)", "(F or F)",
    ],
    "B": [
        *(f"(N {operator} N)" for operator in ("<", "<=", "==", "!=")),
        "(not N)", "(B and B)", "(B ^ B)", "isnan(F)", "(I in [I, 2, I])", "(I < I <= I)",
    ],
}  # fmt: skip


def expression(chance, kind, depth):
    kind = chance.choice("IIFFB") if kind == "N" else kind
    if kind != "B" and (depth <= 0 or chance.random() < 0.15):
        element = f"{'integers' if kind == 'I' else 'floats'}[t + {chance.randrange(9)}]"
        return element if chance.random() < 0.8 else f"({chance.choice(INTEGERS if kind == 'I' else FLOATS[:8])})"
    form = chance.choice(FORMS[kind] if depth > 0 else ["(I < I)"])
    return "".join(expression(chance, each, depth - 1) if each in "IFBN" else each for each in form)


def value_of(source, names):
    """None where Python raises, or gives what no kernel can take."""
    try:
        value = eval(source, {name: function for name, (function, _, _) in FUNCTIONS.items()} | names)
    except (ArithmeticError, ValueError):
        return None
    return value if (not math.isnan(value) if isinstance(value, float) else abs(value) < 2**63) else None


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_random_values(tmp_path, eager, monkeypatch, seed):
    monkeypatch.setattr(folds, "_MOST_HANDOVERS", PASSES)
    chance = random.Random(seed)
    integers = [chance.choice(INTEGERS if chance.random() < 0.3 else range(-9, 40)) for _ in range(PASSES + 9)]
    floats = [chance.choice(FLOATS) if chance.random() < 0.3 else chance.uniform(-9, 9) for _ in range(PASSES + 9)]
    expected = {"whole": np.zeros((EXPRESSIONS, PASSES), np.int64), "real": np.zeros((EXPRESSIONS, PASSES))}
    loops, usable = [], []
    while len(loops) < EXPRESSIONS:
        row, kind = len(loops), chance.choice("IIFB")
        source = expression(chance, kind, 3)
        values = [value_of(source, {"t": t, "integers": integers, "floats": floats}) for t in range(PASSES)]
        if values.count(None) > PASSES // 2:
            continue
        usable += [int(value is not None) for value in values]
        expected["real" if kind == "F" else "whole"][row] = [0 if value is None else value for value in values]
        at = f"{row * PASSES} + t"
        body = [{"let": {f"v{row}": source}}, note(at, **{"real" if kind == "F" else "whole": f"v{row}"})]
        loops.append({"for": f"t in range({PASSES})", "body": [task | {"when": f"usable[{at}]"} for task in body]})
    spec = f"""
        kernels.k.file = {json.dumps(str(KERNELS))}
        tasks = {toml(loops)}
        [buffers]
        integers = {{ dtype = "int64", values = {integers} }}
        floats = {{ dtype = "float64", values = {floats} }}
        usable = {{ dtype = "int32", values = {usable} }}
        whole = {{ dtype = "int64", shape = {len(usable)}, output = true }}
        real = {{ dtype = "float64", shape = {len(usable)}, output = true }}
    """
    try:
        job = job_of(tmp_path, spec)
    except pipeline.SpecError:
        pytest.skip("a branch that is never taken has a constant error")
    assert len(job.plan.folds) > EXPRESSIONS // 2, said(job)
    for name, found in job.run({}).outputs.items():
        for loop, row, wanted in zip(loops, found.reshape(EXPRESSIONS, PASSES), expected[name], strict=True):
            assert_array_equal(row.view(np.int64), wanted.view(np.int64), str(loop["body"][0]))
