"""Nothing that differs between compilers is taken as known."""

import pytest
from support import cli, run_spec, write_spec

from pipeline.frontend.opencl_c import read_program
from pipeline.ir.footprints import overwrites
from pipeline.ir.kernels import Source

# Each condition is true for libclang, after its preamble.
VARYING = [
    ("", "__OPENCL_VERSION__ < 200"),
    ("", "__OPENCL_C_VERSION__ == 120"),
    ("", "__clang_major__ > 17"),
    ("", "__SIZEOF_POINTER__ == 8"),
    ("", "__has_builtin(__builtin_astype)"),
    ("#define OLD (VERSION < 200)\n#define VERSION __OPENCL_VERSION__", "OLD"),
    ("#define JOIN(a, b) a##b", "JOIN(__OPENCL_, VERSION__) < 200"),
    ("constant int version = __OPENCL_VERSION__;", "version < 200"),
    ("enum { VERSION = __OPENCL_VERSION__ };", "VERSION < 200"),
    ("", "sizeof(size_t) == 8"),
    ("", "sizeof(local int *) == 8"),
    ("", "sizeof d == 8"),
    ("", "__alignof__(ptrdiff_t) == 8"),
    ("", "sizeof(bool) == 1"),
    ("enum colour { RED };", "sizeof(enum colour) == 4"),
    ("typedef struct { uintptr_t at; } Link;\nenum { SIZE = sizeof(Link) };", "SIZE == 8"),
    ("", "CLK_FILTER_NEAREST == 16"),
    ("", "FP_ILOGBNAN > 0"),
    ("enum { FIRST = CLK_ADDRESS_CLAMP, NEXT };\nconstant int next = NEXT;", "next == 5"),
]
SOMETIMES_DEFINED = [
    "cl_khr_depth_images", "cl_khr_icd", "cles_khr_int64", "cl_intel_subgroups", "M_PI_H", "HALF_MAX", "CLK_sRGB",
    "MAX_WORK_DIM", "max",
]  # fmt: skip
SETTLED = [
    ("", "sizeof(long) == 8 && sizeof *d == 4"),
    ("typedef struct { char tag; float4 at; } Body;", "sizeof(Body) == 32"),
    ("enum { A = 3, B };\nconstant int b = B;", "b == 4"),
    ("", "INT_MAX > 0 && __LINE__ > 0 /* __OPENCL_VERSION__ */"),
    ('#define UNUSED __OPENCL_VERSION__\nconstant char name[] = "__clang__";', "1"),
    ("#ifndef M_PI\n#define M_PI 3.14159\n#endif", "1"),
    ("#if defined(cl_amd_fp64)\n#pragma OPENCL EXTENSION cl_amd_fp64 : enable\n#endif", "1"),
    ("constant sampler_t near = CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;", "(barrier(CLK_LOCAL_MEM_FENCE), 1)"),
]


def source_of(preamble, condition):
    return f"{preamble}\nkernel void f(global int *d) {{ if ({condition}) d[get_global_id(0)] = max(1, 0); }}"


def by_definition(name):
    return f"#ifdef {name}\n#define HAS 1\n#else\n#define HAS 0\n#endif"


def is_proved_to_overwrite(text, address_bits=64, **settings):
    program = read_program(Source(text, **settings), frozenset({"cl_khr_fp64", "cl_khr_icd"}), address_bits)
    assert program.errors == ()
    return overwrites(program.kernels["f"], "d", {}, (4,), (0,), 16)


@pytest.mark.parametrize(("preamble", "condition"), VARYING)
def test_a_value_that_varies_proves_nothing(preamble, condition):
    assert not is_proved_to_overwrite(source_of(preamble, condition))


@pytest.mark.parametrize("name", SOMETIMES_DEFINED)
def test_a_macro_that_only_some_define_proves_nothing(name):
    assert not any(is_proved_to_overwrite(source_of(by_definition(name), test)) for test in ("HAS", "!HAS"))


@pytest.mark.parametrize(("preamble", "condition"), SETTLED)
def test_what_all_agree_on_is_still_known(preamble, condition):
    assert is_proved_to_overwrite(source_of(preamble, condition))


def test_options_settle_some_and_bring_in_others():
    assert is_proved_to_overwrite(source_of("", "__OPENCL_C_VERSION__ == 120"), options=("-cl-std=CL1.2",))
    for value in ("__OPENCL_VERSION__", "sizeof(size_t)"):
        assert not is_proved_to_overwrite(source_of("", "N < 200"), defines=(("N", value),))


def test_a_required_size_that_varies_is_left_to_the_device():
    text = "__attribute__((reqd_work_group_size(sizeof(size_t), 1, 1))) kernel void f() {}"
    assert read_program(Source(text), None).vendor_dependent


def test_a_device_with_32_bit_addresses():
    text = "typedef struct { size_t size; global int *at; } Span;" + source_of("", "(size_t)-1 > UINT_MAX")
    assert not is_proved_to_overwrite(text, 32)
    assert [read_program(Source(text), None, bits).types["Span"].itemsize for bits in (32, 64)] == [8, 16]


@pytest.mark.parametrize(
    ("preamble", "condition"),
    [
        ("", "__OPENCL_VERSION__ < 200"),
        ("", "CLK_ADDRESS_MIRRORED_REPEAT == 8 && FP_ILOGBNAN == INT_MAX"),
        (by_definition("cl_khr_depth_images"), "!HAS"),
        (by_definition("cl_khr_icd"), "HAS"),
        (by_definition("max"), "!HAS"),
    ],
)
def test_a_fill_survives_where_the_device_skips_the_store(tmp_path, preamble, condition):
    answer = f"\nkernel void ask(global int *said) {{ said[get_global_id(0)] = ({condition}) ? 1 : 7; }}"
    text = """
        kernels.k.file = "k.cl"
        buffers.d = { dtype = "int32", shape = 4, fill = 7, output = true }
        buffers.said = { like = "d", output = true }
        tasks = [{ kernel = "f", global = 4 }, { kernel = "ask", global = 4 }]
    """
    found = run_spec(tmp_path, text, files={"k.cl": source_of(preamble, condition) + answer})
    assert found["d"].tolist() == found["said"].tolist()


def test_check_reports_an_overrun_only_if_every_compiler_has_it(tmp_path):
    text = """
        kernels.k.file = "k.cl"
        buffers.d = { dtype = "int32", shape = 3, output = true }
        tasks = [{ kernel = "f", global = 4 }]
    """
    assert cli("check", write_spec(tmp_path, text, {"k.cl": source_of(*VARYING[0])})).returncode == 0
    assert "out-of-bounds" in cli("check", write_spec(tmp_path, text, {"k.cl": source_of(*SETTLED[-2])})).stdout
