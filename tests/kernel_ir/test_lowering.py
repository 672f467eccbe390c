"""What the lowering makes of OpenCL C, and what it refuses."""

import re
import subprocess
import sys

import numpy as np
import pytest
from support import ROOT, write_spec

from pipeline.frontend.opencl_c import module_of
from pipeline.frontend.opencl_c.modules import lower_program
from pipeline.frontend.resolve import Request, resolve
from pipeline.frontend.resolve.context.spec_files import standard_specs
from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.frontend.spec.loading import load_spec
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.render import render
from pipeline.ir.kernel.traversal import find, reachable, rewrite
from pipeline.ir.kernel.types import INT, Pointer
from pipeline.ir.kernel.verify import verify
from pipeline.ir.kernels import Source
from pipeline.ir.target import Target
from pipeline.planner import Options
from pipeline.runtime.machine import OpenCLMachine
from pipeline.support.dtypes import Numeric
from pipeline.tiles.opening import tiled_plan

FLOAT, ULONG = Numeric("float32"), Numeric("uint64")


def obstacles(module):
    return [(each.reason, each.location.line) for each in find(module, ir.Opaque)]


def test_accesses_and_conversions_are_nodes(lowered):
    (function,) = lowered("kernel void f(global float *a, int n) {\n *a += n;\n}").functions
    a, n = function.parameters
    first = ir.Element(FLOAT, ir.Load(Pointer(FLOAT, "global"), a), ir.Number(INT, 0))
    assert function.body.statements == (ir.Evaluate(ir.Assign(FLOAT, first, ir.Convert(FLOAT, ir.Load(INT, n)), "+")),)
    (element,) = find(function, ir.Element)
    assert (str(element.location), element.location.length) == ("f.cl:2:2", 2)


def test_variables_of_one_name_stay_apart(lowered):
    module = lowered("kernel void f(global int *a) { int i = 1; { int i = 2; a[0] = i; } a[1] = i; }")
    outer, inner = (declare.variable for declare in find(module, ir.Declare))
    assert [assign.value.place for assign in find(module, ir.Assign)] == [inner, outer]
    assert outer != inner


def test_a_rendering(lowered):
    text = """
        #define BACK(v) v.wzyx
        #define UP_TO(n) for (; i < n;)
        __attribute__((reqd_work_group_size(2 * 4, 1, 1), vec_type_hint(float4)))
        kernel void f(global float4 *restrict a, read_only image2d_t image) {
            const sampler_t nearest = CLK_FILTER_NEAREST;
            size_t i = get_local_id(0);
            #pragma unroll 2
            UP_TO(4) a[i++].lo = (BACK(read_imagef(image, nearest, (int2)(0, 1))).xy + 0.1f) * (2 * i);
        }"""
    assert render(lowered(text)).splitlines()[2:] == [
        "    const sampler_t nearest = CLK_FILTER_NEAREST;",
        "    ulong i = get_local_id(0u);",
        "    #pragma unroll (2)",
        "    for (; i < 4UL; ) {",
        "        a[i++].s01 = (read_imagef(image, nearest, (int2)(0, 1)).s3210.s01 + (float2)(0x1.99999ap-4f))"
        " * (float2)((float)(2UL * i));",
        "    }",
        "}",
    ]
    assert render(lowered(text)).splitlines()[1] == (
        "__kernel __attribute__((vec_type_hint(float4))) __attribute__((reqd_work_group_size(8, 1, 1)))"
        " void f(__global float4 *restrict a, read_only image2d_t image) {"
    )


def test_a_rendering_names_the_lines_of_its_source(lowered):
    module = lowered('kernel void f(global int *a) {\n#line 40 "C:\\\\my \\"k\\".cl"\n a[0] = 1;\n}')
    (store,) = find(lower_program(Source(render(module, with_lines=True))), ir.Assign)
    assert (store.location.file, store.location.line) == ('C:\\my "k".cl', 40)


def test_pragmas_count_where_the_preprocessor_leaves_them(lowered, tmp_path):
    (tmp_path / "exact.h").write_text("\ufeff#pragma OPENCL FP_CONTRACT OFF /* a\n remark */\r\n", encoding="utf-8")
    text = """
        #if 0
        #pragma OPENCL FP_CONTRACT OFF
        #pragma OPENCL EXTENSION cl_khr_fp16 : enable
        #pragma omp parallel
        #endif
        #pragma OPENCL EXTENSION cl_khr_fp64: enable
        #define LOOSE _Pragma("OPENCL FP_CONTRACT ON")
        void before(void) {}
        #include "exact.h"
        void after(void) { { LOOSE } }
        // #pragma OPENCL FP_CONTRACT ON
        kernel void last(void) {}"""
    module = lowered(text, include=(str(tmp_path),))
    assert [function.contraction for function in module.functions] == [None, "OFF", "OFF"]
    assert [block.contraction for block in find(module.functions[1], ir.Block)] == [None, "ON"]
    assert module.extensions == ("cl_khr_fp64",)
    assert render(lowered(render(module))) == render(module)


def test_the_atomics_of_opencl_2(lowered):
    text = """
        global int total = 1;
        int next(volatile atomic_int *a) { return atomic_fetch_add_explicit(a, total, memory_order_relaxed); }
        kernel void f(global atomic_int *a) { next(a); work_group_barrier(CLK_GLOBAL_MEM_FENCE); }"""
    module = lowered(text, options=("-cl-std=CL2.0",))
    assert obstacles(module) == []
    assert len(list(find(module, ir.Barrier))) == 1
    assert render(lowered(render(module), options=("-cl-std=CL2.0",))) == render(module)


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("goto end; end:;", "goto"),
        ('__asm__("nop");', "inline assembly"),
        ("a[0] = ({ 1; });", "a statement inside an expression"),
        ("a[0] = __builtin_popcount(a[1]);", 'the compiler\'s own function "__builtin_popcount"'),
        ("struct { int x, y; } s = {.y = 1};", "a designator or offsetof"),
        ("struct Link { struct Link *next; } link;", "a struct that points to itself"),
        ("int4 mask = (int4)(true);", "a bool that fills a vector"),
        ("int3 v = 0; a[0] = v.hi.x;", "half of a vector of three"),
        ("int4 v[2] = {1, 2};", "a vector's initial values without braces"),
        ("switch (a[0]) { case 0: if (a[1]) { case 1: break; } }", "a case inside another statement"),
        ("switch (a[0]) { case 0 ... 3: break; }", "a range of cases"),
        ("enum { MODE = CLK_FILTER_LINEAR }; a[0] = MODE;", "an enum whose values each vendor chooses"),
        ("int absent(void); absent();", 'a call of "absent", which has no definition that is understood'),
    ],
)
def test_a_statement_beyond_the_ir_is_opaque_and_its_neighbours_stay(lowered, statement, reason):
    module = lowered(f"kernel void f(global int *a) {{\n a[2] = 2;\n {statement}\n a[3] = 3;\n}}")
    assert obstacles(module)[0] == (reason, 3)
    first, *_, last = module.functions[0].body.statements
    assert (first.expression.value.value, last.expression.value.value) == (2, 3)
    assert f"#error opaque: {reason}" in render(module)


@pytest.mark.parametrize(
    ("start", "reason"),
    [
        ("#ifdef __NV_CL_C_VERSION\n#define FAST\n#endif", "only the device's compiler knows"),
        ("constant int size = sizeof(size_t);", "only the device's compiler knows"),
        ("#pragma pack(1)", '"#pragma pack"'),
        ("#pragma STDC FP_CONTRACT OFF", '"#pragma STDC"'),
        ("#pragma OPENCL \\\n FP_CONTRACT OFF", "pragma"),
        ("/* exact */ #pragma OPENCL FP_CONTRACT OFF", "a pragma that is made by a macro or split"),
        ("#define DO(x) _Pragma(#x)\nDO(OPENCL FP_CONTRACT OFF)", "a pragma that is made by a macro or split"),
        ("typedef float4 Loose __attribute__((aligned(4)));", "a typedef with an attribute"),
        ("constant int big __attribute__((endian(host))) = 1;", "an attribute that libclang ignores"),
        ("void broken(void) { nothing; }", "an error: use of undeclared identifier"),
        ('__attribute__((section("x")))', "the attribute"),
    ],
)
def test_what_a_compiler_may_read_otherwise_makes_the_kernel_opaque(lowered, start, reason):
    *_, function = lowered(f"{start}\nkernel void f(global int *a) {{ a[0] = 1; }}").functions
    (statement,) = function.body.statements
    assert function.is_kernel
    assert reason in statement.reason


def test_an_unknown_option_makes_the_kernel_opaque(lowered):
    text = "kernel void f(global char *a) { a[0] = 1; }"
    assert obstacles(lowered(text, options=("-w -cl-mad-enable -Werror -D A=1",))) == []
    assert obstacles(lowered(text, options=("-funsigned-char",))) == [('the option "-funsigned-char"', 1)]


def test_defines_outrank_options_as_in_a_build(lowered):
    module = lowered("kernel void f(global int *a) { *a = N; }", defines=(("N", "1"),), options=("-DN=2",))
    assert [assign.value.value for assign in find(module, ir.Assign)] == [1]


def test_there_is_no_module_if_the_environment_adds_options():
    source = Source("kernel void f(global int *a) { *a = 1; }")
    assert module_of(source, Target()) is module_of(source, Target()) is not None
    assert module_of(source, Target(added_options="-Dint=float")) is None


def test_a_module_comes_from_the_cache_without_libclang():
    text = "kernel void f(global int *a) { int i = 1; " + "if (*a) ; else " * 120 + "a[i] = i; }"
    script = (
        "import sys; from pipeline.frontend.opencl_c.modules import lower_program, render, Source;"
        "from pipeline.ir.kernel.verify import verify; module = lower_program(Source(sys.argv[1])); verify(module);"
        "print('clang.cindex' in sys.modules, render(module))"
    )
    wanted = render(lower_program(Source(text)))
    warm = subprocess.run([sys.executable, "-c", script, text], capture_output=True, text=True, check=True)
    assert warm.stdout == f"False {wanted}\n"


def test_only_the_kernels_that_reach_an_opaque_node_have_one(lowered):
    deep = " + ".join(["a"] * 500)
    module = lowered(f"""int deep(int a) {{ return {deep}; }}
        int outer(int a) {{ return deep(a); }}
        kernel void f(global int *a) {{ *a = outer(1); }}
        kernel void g(global int *a) {{ *a = 1; }}""")
    assert set(obstacles(reachable(module, "f"))) == {("code that is nested too deeply", 1)}
    assert obstacles(reachable(module, "g")) == []


@pytest.mark.parametrize(
    "body",
    ["*a = " + "abs(" * 60 + "7" + ")" * 60, "*a = 7" + " + 1" * 120, "if (*a) ; else " * 120 + "*a = 7"],
    ids=["calls", "sum", "chain"],
)
def test_the_deepest_code_fits_the_stack(lowered, body):
    module = lowered(f"kernel void f(global int *a) {{ {body}; }}")
    changed = rewrite(module, lambda node: ir.Number(INT, 99) if node == ir.Number(INT, 7) else None)
    assert changed != module
    assert render(changed).count("99") == 1


def library_programs(folder):
    """Those of every step, with arguments that lead to each of its kernels."""
    for step, path in standard_specs().items():
        if step == "spmv":
            continue  # bincount uses it
        others = [name for name, model in load_spec(path).spec.buffers.items() if model.input and name != "src"]
        usual = "int32" if step in ("filter_labels", "regionprops", "watershed") else "float32"
        for dtype in ("float32", "uint8", "int64") if step == "otsu" else (usual,):
            arrays = "".join(f'{name} = {{ shape = [9, 9], dtype = "{dtype}" }}\n' for name in ["src", *others])
            arguments = ", ".join(f'{name} = "{name}"' for name in ["src", "dst", *others])
            text = (
                f'[buffers]\n{arrays}dst = {{ output = true }}\n[[tasks]]\nuse = "std:{step}"\nargs = {{ {arguments} }}'
            )
            graph = resolve(write_spec(folder, text), Request()).complete()
            yield from (program.source for program in graph.programs.values())


def statement_programs(folder, monkeypatch):
    """Those of the functions that use steps, whose kernels differ with the shape and on a CPU."""
    text = """
        buffers = { a = { shape = [9000, 16], dtype = "int32", fill = 1 }, b = { output = true } }
        [[tasks]]
        compute = "b = sort(argsort(a, 0)); c = cumsum(a, 0); d = a @ a[:16]; e = a @ a[0]"
        [[tasks]]
        compute = "f = bincount(a[0], a[1], 2); g = median(a); h = sort(int64(a), None); m = sort(a, None)"
    """
    for is_cpu in (False, True):
        monkeypatch.setattr(StepBuilder, "target", Target(is_cpu=is_cpu, vector_width=8))
        yield from (
            program.source for program in resolve(write_spec(folder, text), Request()).complete().programs.values()
        )


def programs_of_tiles(folder):
    text = """
        buffers = { a = { dtype = "int32", shape = [300, 300], fill = "i % 3" }, b.output = true, c.output = true }
        tasks = [
          { use = "std:label", args = { src = "a", dst = "b" } },
          { use = "std:clear_border", args = { src = "b", dst = "c" } },
        ]
    """
    request = Request(machine=OpenCLMachine(memory_limit=1 << 20), keeps_steps=True)
    plan = tiled_plan(resolve(write_spec(folder, text), request).complete(), Options(), {})
    for stage in plan.stages:
        for visit in stage.needed_visits:
            yield from (each.source for each in stage.tile_graph(plan.graph, plan.flow, visit).graph.programs.values())


def test_every_kernel_that_we_ship_is_understood(tmp_path, monkeypatch):
    examples = [Source(path.read_text()) for path in (ROOT / "kernels").glob("*.cl")]
    seen = set()
    library = [*library_programs(tmp_path), *programs_of_tiles(tmp_path)]
    for source in {*examples, *library, *statement_programs(tmp_path, monkeypatch)}:
        module = lower_program(source)
        assert obstacles(module) == []
        verify(module)
        seen |= {function.name for function in module.functions}
    files = [*(ROOT / "kernels").glob("*.cl"), *(ROOT / "pipeline" / "std").rglob("*.cl")]
    shipped = {name for path in files for name in re.findall(r"kernel\s+void\s+(\w+)", path.read_text())}
    assert len(shipped) > 30
    assert shipped <= seen


def test_a_warm_run_loads_neither_libclang_nor_the_kernel_ir(tmp_path, monkeypatch):
    monkeypatch.delenv("PIPELINE_ROUND_TRIP", raising=False)
    np.save(tmp_path / "a.npy", np.arange(3.0, dtype="f"))
    spec = """
        kernels.p.source = "kernel void f(global float *a) { a[get_global_id(0)] += 1; }"
        buffers.a = { input = "a.npy", output = true }
        tasks = [{ kernel = "f", args = ["a"], global = [3] }]
    """
    script = "import sys, pipeline; print(pipeline.load(sys.argv[1]).run()['a'], *sys.modules)"
    command = [sys.executable, "-c", script, write_spec(tmp_path, spec)]
    _, warm = (subprocess.run(command, capture_output=True, text=True, check=True).stdout for _ in range(2))
    assert warm.startswith("[1. 2. 3.]")
    assert not {"clang.cindex", "pipeline.ir.kernel"} & set(warm.split())
