"""The builder writes IR that keeps the rules, and refuses what would need a hidden conversion."""

import pytest

from pipeline.ir.kernel import build
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.build import ULONG, BlockBuilder, Proxy
from pipeline.ir.kernel.render import render
from pipeline.ir.kernel.types import INT, VOID, ArrayOf, Pointer
from pipeline.ir.kernel.verify import verify
from pipeline.support.dtypes import Numeric

BYTE, FLOAT, FLOAT4 = Numeric("uint8"), Numeric("float32"), Numeric("float32", 4)


def test_a_kernel_is_written_as_in_c():
    parameters = ir.Variable(Pointer(FLOAT4, "global"), "out"), ir.Variable(BYTE, "count")
    out, count = map(Proxy, parameters)
    code = BlockBuilder()
    shared = code.reserve("shared", ArrayOf(FLOAT, 8), "local")
    item = code.declare("item", build.query("global_id", ULONG).to(INT))
    with code.for_("k", 0, lambda k: k < count) as k:
        with code.if_((k % 2).eq(0).and_(item > 1)):
            code.assign(shared[k], 0.5, "+")
        with code.else_():
            code.assign(out[item], 2 * out[item] - k.to(FLOAT4))
        code.barrier()
    module = ir.Module((), (ir.Function("f", VOID, parameters, code.block(), is_kernel=True),))
    verify(module)
    assert " ".join(render(module).split()) == (
        "__kernel void f(__global float4 *out, uchar count) { __local float shared[8];"
        " int item = (int)get_global_id(0); for (int k = 0; k < (int)count; k++) {"
        " if (k % 2 == 0 && item > 1) { shared[k] += 0.5f; }"
        " else { out[item] = (float4)(2.0f) * out[item] - (float4)((float)k); }"
        " barrier(CLK_LOCAL_MEM_FENCE); } }"
    )


@pytest.mark.parametrize(
    "mistake",
    [
        lambda whole, real: whole + real,
        lambda whole, real: whole * 0.5,
        lambda whole, real: build.assignment(whole, real),
        lambda whole, real: build.choose(whole, whole, real),
        lambda whole, real: whole < 1 or real < 1,
    ],
)
def test_nothing_is_converted_in_silence(mistake):
    with pytest.raises(TypeError):
        mistake(Proxy(ir.Variable(INT, "whole")), Proxy(ir.Variable(FLOAT, "real")))
