"""Random kernels, each written in C for the analysis and in Python for enumeration."""

import itertools
import random
import re

import pytest

from pipeline.ir.footprints import KernelLaunch, overwrites
from pipeline.ir.footprints.bounds import certain_overruns

INDICES = [
    "x", "x + 1", "x - 1", "n - 1 - x", "2 * x", "2 * x + 1", "y * n + x", "x * m + y", "x * y", "x + n", "0",
]  # fmt: skip
TESTS = [
    "x < n", "x >= n", "y < m", "y >= m", "x == 0", "x != n - 1", "x - 1 < n", "y * n + x < n * m",
    "x + y <= m", "2 * x > n", "x == y", "flags[0] > 0", "flags[1] > 0",
]  # fmt: skip
WRAPS = {"int": "({})", "uint": "(({}) % 2**32)", "ulong": "(({}) % 2**64)"}


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.type = self.random.choice(list(WRAPS))
        self.indices = self.random.sample(INDICES, 2) + self.random.choice([["x"], ["y * n + x"]]) * 3

    def number(self, text):
        return WRAPS[self.type].format(text)

    def test(self, compound=True):
        if compound and self.random.random() < 0.3:
            (left, left_python), (right, right_python) = self.test(False), self.test(False)
            symbol, word = self.random.choice([("&&", "and"), ("||", "or")])
            return f"!({left} {symbol} {right})", f"not ({left_python} {word} {right_python})"
        text = self.random.choice(TESTS)
        left, symbol, right = re.split(r" ([<>=!]+) ", text)
        return text, f"{self.number(left)} {symbol} {self.number(right)}"

    def block(self, depth):
        statements = [self.statement(depth) for _ in range(self.random.randint(1, 3 - (depth > 0)))]
        python = [f" {line}" for _, lines in statements for line in lines]
        return "{" + " ".join(c for c, _ in statements) + "}", python

    def statement(self, depth):
        roll = self.random.random()
        if depth < 3 and roll < 0.35:
            test, test_python = self.test()
            then, then_python = self.block(depth + 1)
            other, other_python = self.block(depth + 1) if roll < 0.2 else ("{}", [" pass"])
            return f"if ({test}) {then} else {other}", [f"if {test_python}:", *then_python, "else:", *other_python]
        if depth < 2 and roll < 0.45:
            body, body_python = self.block(depth + 1)
            return f"for (; x < n; x += size) {body}", ["while x < n:", *body_python, " x += size"]
        if depth > 0 and roll < 0.6:
            return "return;", ["return"]
        if roll < 0.65:
            return "x += 1;", ["x += 1"]
        index = self.random.choice(self.indices)
        return f"dst[{index}] = 1;", [f"yield {self.number(index)}"]


@pytest.mark.parametrize("batch", range(4))
def test_claims_hold_for_every_input(kernel_of, batch):
    proofs = alarms = 0
    for seed in range(50 * batch, 50 * (batch + 1)):
        writer = Writer(seed)
        body, python = writer.block(0)
        type = writer.type
        kernel = kernel_of(
            f"kernel void f(global char *dst, global int *flags, {type} n, {type} m) {{"
            f"{type} x = get_global_id(0), y = get_global_id(1), size = get_global_size(0); {body} }}"
        )
        scope = {}
        exec("\n".join(["def stores(x, y, size, n, m, flags):", " yield from ()", *python]), scope)
        for _ in range(8):
            n, m, width, height = (writer.random.randint(1, 5) for _ in range(4))
            start = writer.random.choice([0, 0, 0, 1])
            count = writer.random.choice([1, n, n * m, width])
            launch = {"n": n, "m": m}, (width, height), (start, 0)
            whole = overwrites(kernel, "dst", *launch, count)
            found = certain_overruns(KernelLaunch(kernel, *launch), {"dst": count})
            proofs += whole
            alarms += len(found)
            items = list(itertools.product(range(start, start + width), range(height)))
            for flags in itertools.product((0, 1), repeat=2):
                stores = {item: set(scope["stores"](*item, width, n, m, flags)) for item in items}
                if whole:
                    assert set(range(count)) <= set().union(*stores.values()), (body, launch)
                for overrun in found:
                    assert not 0 <= overrun.index < count
                    assert {overrun.index, overrun.index % 2**64} & stores[overrun.work_item], (body, launch)
    assert min(proofs, alarms) > 20
