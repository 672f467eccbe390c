"""The traversal, and the verifier that watches over it."""

from dataclasses import replace

import pytest

from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.render import render
from pipeline.ir.kernel.traversal import find, rewrite
from pipeline.ir.kernel.types import INT
from pipeline.ir.kernel.verify import MalformedIR, verify
from pipeline.support.dtypes import Numeric

FLOAT = Numeric("float32")
TEXT = """
    float half_of(float x) { return x * 0.5f; }
    kernel void f(global float *a, int n) {
        local float tile[4];
        for (int i = 0; i < n; i++) {
            if (a[i] < 0) break;
            tile[i] = half_of(a[i]);
        }
    }"""


def test_a_rewrite_shares_what_it_leaves_alone(lowered):
    module = lowered(TEXT)
    assert rewrite(module, lambda node: None) is module
    changed = rewrite(module, lambda node: ir.Continue() if isinstance(node, ir.Break) else None)
    assert changed.functions[0] is module.functions[0]
    assert render(changed) == render(module).replace("break", "continue")
    assert [each.location for each in find(changed, ir.If)] == [each.location for each in find(module, ir.If)]


def test_a_substitution_keeps_its_meaning_in_print(lowered):
    module = lowered("kernel void f(global int *a, int n, int m) { { int n = 2; *a = -m * n; } }")
    _, outer, m = module.functions[0].parameters
    difference = ir.BinaryOp(INT, "-", ir.Load(INT, outer), ir.Number(INT, -(2**31)))
    changed = rewrite(module, lambda node: difference if node == ir.Load(INT, m) else None)
    verify(changed)
    assert "a[0] = -(n - (-2147483647 - 1)) * n_2;" in render(changed)


def test_a_variable_is_replaced_in_its_declaration_and_its_uses(lowered):
    module = lowered(TEXT)
    (old,) = (declare.variable for declare in find(module, ir.Declare) if declare.variable.name == "tile")
    new = replace(old, name="shared")
    changed = rewrite(module, lambda node: new if node is old else None)
    verify(changed)
    assert render(changed) == render(module).replace("tile", "shared")


def test_zeros_of_two_signs_are_two_numbers():
    assert len({ir.Number(FLOAT, 0.0), ir.Number(FLOAT, -0.0), ir.Number(FLOAT, 0.0)}) == 2


@pytest.mark.parametrize(
    ("kind", "mistake", "rule"),
    [
        (ir.Load, lambda node: node.place, "a place is read by a Load"),
        (ir.Convert, lambda node: node.operand, "the types agree"),
        (ir.Number, lambda node: replace(node, value=0.1) if node.type == FLOAT else node, "the types agree"),
        (ir.Declare, lambda node: ir.Block(), "is in scope"),
        (ir.For, lambda node: replace(node, start=node.start * 2), "declared once"),
        (ir.For, lambda node: ir.Block((*node.start, node.body)), "in a loop or a switch"),
        (ir.Block, lambda node: ir.Block((node,)), "outermost block"),
        (ir.Return, lambda node: ir.Return(), "the function's type"),
        (ir.FunctionCall, lambda node: replace(node, arguments=()), "signature"),
        (ir.FunctionCall, lambda node: replace(node, name="gone"), 'the module has "gone"'),
        (ir.Assign, lambda node: replace(node, place=node.value), "works on a place"),
    ],
)
def test_the_verifier_finds_a_pass_s_mistake(lowered, kind, mistake, rule):
    broken = rewrite(lowered(TEXT), lambda node: mistake(node) if isinstance(node, kind) else None)
    with pytest.raises(MalformedIR, match=rule):
        verify(broken)
