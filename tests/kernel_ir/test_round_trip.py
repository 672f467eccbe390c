"""A kernel gives the same bits from its rendering as from its source."""

import os

import numpy as np
import pyopencl as cl
import pytest
from kernel_ir import random_source
from kernel_ir.random_source import GROUP, RESULTS, WORDS
from numpy.testing import assert_array_equal
from support import run_spec

from pipeline.diagnostics import Location
from pipeline.frontend.opencl_c.modules import lower_program, source_of
from pipeline.ir.graph import Program
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.render import render
from pipeline.ir.kernel.traversal import find
from pipeline.ir.kernel.verify import verify
from pipeline.ir.kernels import Source
from pipeline.ir.target import DEFAULT_DEVICE, DeviceFilter
from pipeline.runtime.build import programs
from pipeline.runtime.machine import OpenCLMachine

ITEMS = 4 * GROUP
KERNELS_A_PROGRAM = 4
PROGRAMS = 40 if os.environ.get("PIPELINE_EXHAUSTIVE") else 3
INPUT = np.random.default_rng(0).integers(2**32, size=WORDS, dtype=np.uint32)


@pytest.fixture
def same_bits(monkeypatch):
    """Runs each kernel of a source both ways. They take the arguments of a random kernel."""
    monkeypatch.delenv("PIPELINE_ROUND_TRIP", raising=False)
    machine = OpenCLMachine()
    target = machine.target(DEFAULT_DEVICE, DeviceFilter())
    device, context = machine.devices[DEFAULT_DEVICE], machine.context(DEFAULT_DEVICE)
    queue = cl.CommandQueue(context, device.handle)

    def results(source, names):
        built = programs.build(Program("p", Location("f.cl"), source), device, context)
        for name in names:
            result = np.zeros(ITEMS * RESULTS + 1, np.uint32)
            src, dst = (cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=each) for each in (INPUT, result))
            programs.create_kernel(built, name)(queue, (ITEMS,), (GROUP,), src, dst)
            cl.enqueue_copy(queue, result, dst)
            yield result

    def compare(source):
        module = lower_program(source, device.extensions, target.address_bits)
        assert [(each.reason, each.location) for each in find(module, ir.Opaque)] == []
        verify(module)
        rendered = source_of(module, source)
        assert render(lower_program(rendered, device.extensions, target.address_bits)).count("#error") == 0
        names = [function.name for function in module.functions if function.is_kernel]
        assert names
        for name, wanted, got in zip(names, results(source, names), results(rendered, names), strict=True):
            assert wanted.any()
            assert_array_equal(got, wanted, name)

    yield compare
    machine.close()


@pytest.mark.parametrize("number", range(PROGRAMS))
def test_random_kernels(same_bits, number):
    seeds = range(number * KERNELS_A_PROGRAM, (number + 1) * KERNELS_A_PROGRAM)
    # With a barrier, a workaround for Intel's runtime turns off contraction, and often the optimiser.
    same_bits(Source(random_source.program(seeds, with_barrier=number % 3 == 2)))


def test_contraction_happens_in_the_same_places(same_bits):
    body = """(global const uint *src, global uint *dst) {
        float a = src[get_global_id(0)] * 1e-9f, b = src[get_global_id(0) + 1] * 1e-9f, product = a * b;
        global float *out = (global float *)dst + 8 * get_global_id(0);
        out[0] = a * b - 1.3f; out[1] = product - 1.3f; out[2] = a * 0.7f - b * 0.9f; out[3] = a; out[3] -= b * b;
        {
            #pragma OPENCL FP_CONTRACT OFF
            out[4] = a * a - 1.3f;
        }
        {
            #pragma OPENCL FP_CONTRACT ON
            out[5] = b * 0.3f - a;
        }
    }"""
    pragmas = ["", *(f"#pragma OPENCL FP_CONTRACT {state}" for state in ("OFF", "ON", "OFF", "DEFAULT"))]
    same_bits(Source("\n".join(f"{pragma}\nkernel void k{n}{body}" for n, pragma in enumerate(pragmas))))


def test_corners_of_the_language(same_bits):
    text = r"""
        #define K(name) kernel void name(global const uint *src, global uint *dst)
        #define ONCE if (get_global_id(0)) return
        struct __attribute__((packed)) Tight { uchar a; uint b; ushort c; };
        struct Wide { uchar a; uint b __attribute__((aligned(16))); struct Tight inner[2]; };
        K(layouts) {
            global const struct Wide *wide = (global const struct Wide *)src;
            dst[get_global_id(0)] = wide[1].b + wide->inner[1].b + ((global const struct Tight *)src)[3].c;
        }
        #include <pyopencl-complex.h>
        struct Nest { uint a; union { struct { ushort low, high; }; uint whole; }; };
        K(anonymous_members) {
            uint i = get_global_id(0);
            cfloat_t z = cfloat_mul(cfloat_new(i, 0.3f), cfloat_exp(cfloat_new(0.1f, i)));
            struct Nest nest = {1, {{2, i}}}, *p = &nest;
            p->low += nest.a;
            dst[i] = as_uint(z.real + z.y) ^ p->whole;
        }
        K(constants) {
            ONCE;
            float special[] = {NAN, INFINITY, -HUGE_VALF, FLT_MAX, FLT_MIN, 1e-45f, -0.0f, 16777217, 0.1};
            for (int i = 0; i < 9; i++) dst[i] = as_uint(special[i]);
            dst[9] = INT_MIN; dst[10] = LONG_MIN >> 40; dst[11] = '\377'; dst[12] = (uchar)300; dst[13] = (bool)256;
            dst[14] = CLK_GLOBAL_MEM_FENCE; dst[15] = -2147483648 < 0; dst[16] = 0x80000000 >> 31; dst[17] = -1 < 1u;
        }
        constant char WORD[] = "a\"b\\.x\n";
        int later(int);
        __attribute__((overloadable)) uint twice(uint a) { return 2 * a; }
        __attribute__((overloadable)) uint twice(float a) { return 3; }
        static inline uint corner(global const uint rows[][4], int n) { return rows[n][3] + **rows; }
        K(functions) {
            uint i = get_global_id(0);
            dst[i] = twice(i) + twice(1.f) + later(i) + corner((global const uint (*)[4])src, i & 7) + WORD[i & 7];
        }
        int later(int a) { return a - -a; }
        K(pointers) {
            uint i = get_global_id(0), a = 1, b = 2, *both[2] = {&a, &b}, **one = both + (i & 1);
            global const uint *maybe = i & 2 ? 1 + src : 0, *none = (void *)0;
            global uint4 *vectors = (global uint4 *)dst + i;
            **one += maybe ? i[maybe] : !none;
            vectors->xz = (uint2)(a, b); (*vectors).y = maybe > src; vectors[0].hi.y = ((uchar *)&b)[0];
        }
        K(names) {
            uint min = src[0], barrier = 2;
            { uint uint4 = min, min_2 = 5; { uint min = uint4 + min_2; barrier += min; } }
            dst[get_global_id(0)] = min + barrier + SELF;
        }
        K(vectors) {
            uint i = get_global_id(0);
            uchar16 bytes = as_uchar16(vload4(0, src + i));
            uint3 three = vload3(0, src + i), zeros[2] = {0};
            bytes.sFa01 += bytes.even.lo << 3; bytes >>= 1; three.zx = -three.xy; three++;
            vstore4(as_uint4(bytes), 2 * i, dst); vstore3(three + zeros[1], 0, dst + 8 * i + 4);
        }
        K(copies) {
            local uint tile[8] __attribute__((aligned(32)));
            event_t copied = async_work_group_copy(tile, src, 8, 0);
            wait_group_events(1, &copied);
            uint i = get_global_id(0);
            switch (tile[i & 7] & 3) { case 0:; uint n = 4; i += n; case 1: n = 9; i ^= n; }
            for (;;) if (++i % 3) break; else continue;
            vstore_half_rtz(i * 0.37f, 2 * get_global_id(0), (global half *)dst);
        }
    """
    same_bits(Source(text, options=("-DSELF=barrier", "-Dmin_3=oops")))


def test_the_switch_builds_renderings_and_falls_back_on_sources(tmp_path, monkeypatch):
    monkeypatch.setenv("PIPELINE_ROUND_TRIP", str(tmp_path / "seen"))
    built = []
    compile = programs._compile
    monkeypatch.setattr(programs, "_compile", lambda *given: built.append(given[1]) or compile(*given))
    monkeypatch.setenv("PIPELINE_CACHE_DIR", str(tmp_path / "cache"))
    spec = """
        [kernels]
        plain.source = "kernel void ramp(global int *a) { *(a + get_global_id(0)) = get_global_id(0); }"
        jumpy.source = "kernel void skip(global int *a) { if (get_global_id(0)) goto end; *a = 7; end:; }"
        [buffers]
        a = { shape = [4], dtype = "int32" }
        b = { output = true }
        [[tasks]]
        kernel = "ramp"
        args = ["a"]
        global = [4]
        [[tasks]]
        kernel = "skip"
        args = ["a"]
        global = [4]
        [[tasks]]
        compute = "b = a * 31 - 17"
    """
    assert run_spec(tmp_path, spec)["b"].tolist() == [200, 14, 45, 76]
    texts = {path: path.read_text() for path in (tmp_path / "seen").iterdir()}
    assert sorted(path.name.endswith(".opaque.cl") for path in texts) == [False, False, True]
    for path, text in texts.items():
        assert any(text in code for code in built) != path.name.endswith(".opaque.cl")
    assert any("goto end" in code for code in built)
