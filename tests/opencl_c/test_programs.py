import os
import subprocess
import sys

import pytest

from pipeline.diagnostics import Location
from pipeline.frontend.opencl_c import header_files, read_program
from pipeline.ir.kernels import Source
from pipeline.support.dtypes import Numeric

FLOAT = Numeric("float32")


def read(text, extensions=None, **settings):
    return read_program(Source(f'#line 1 "f.cl"\n{text}', **settings), extensions)


def test_signature_through_typedefs_and_macros(kernel_of):
    kernel = kernel_of("""typedef float real; typedef global real *reals; enum mode { OFF = -1, ON };
        #define TILE 4
        kernel __attribute__((reqd_work_group_size(2 * TILE, TILE, 1)))
        void f(reals restrict a, constant uchar4 *b, local half *c, global float (*d)[4], global void *e,
               enum mode m, float3 v, read_only image2d_t i, write_only image3d_t o, sampler_t s,
               image1d_t line) {}""")
    assert [(each.kind, each.type) for each in kernel.parameters] == [
        ("global", FLOAT),
        ("constant", Numeric("uint8", 4)),
        ("local", Numeric("float16")),
        ("global", FLOAT),
        ("global", None),
        ("value", Numeric("int32")),
        ("value", Numeric("float32", 3)),
        ("image", None),
        ("image", None),
        ("sampler", None),
        ("unsupported", None),
    ]
    images = [(each.may_read, each.may_write, each.image_dimensions) for each in kernel.parameters[7:9]]
    assert images == [(True, False, 2), (False, True, 3)]
    assert [each.name for each in kernel.parameters if each.restrict] == ["a"]
    assert kernel.parameters[1].spelling == "constant uchar4 *"
    assert kernel.required_local == (8, 4, 1)
    assert kernel.location == Location("f.cl", 4, 14, 1)


def test_pipes_and_queues_are_unsupported(kernel_of):
    text = "kernel void f(read_only pipe int p, queue_t q, global atomic_int *a) { atomic_fetch_add(a, 1); }"
    for standard in ("-cl-std=CL2.0", "-cl-std=CL3.0"):
        kinds = [(each.kind, each.type) for each in kernel_of(text, standard).parameters]
        assert kinds == [("unsupported", None), ("unsupported", None), ("global", Numeric("int32"))]


def test_only_kernels_are_listed():
    text = "__attribute__((always_inline)) int kernel_size(int kernel_n) { return 1; } kernel void f() {}"
    assert list(read(text).kernels) == ["f"]


def test_a_prototype_falls_back_to_const(kernel_of):
    kernel = kernel_of("kernel void f(global float *a, const global float *b, const global int c[][2]);")
    assert [each.may_write for each in kernel.parameters] == [True, False, False]
    assert all(each.may_read for each in kernel.parameters)
    assert (kernel.splittable, kernel.footprint) == (False, None)


def test_struct_layouts():
    types = read("""
        struct Inner { char tag; float3 v; };
        typedef struct { short a[2][3]; struct Inner inner; union { int i; float x; }; } Outer;
        typedef struct __attribute__((packed)) { char c; int i; } Packed;
        typedef struct { char c; int i __attribute__((aligned(32))); } Aligned;
        typedef uint2 pair;""").types

    def layout(name):
        return {field.name: field.offset for field in types[name].fields}, types[name].itemsize

    assert layout("Outer") == ({"a": 0, "inner": 16, "i": 48, "x": 48}, 64)
    assert layout("Packed") == ({"c": 0, "i": 1}, 5)
    assert layout("Aligned") == ({"c": 0, "i": 32}, 64)
    assert types["Outer"].fields[0].shape == (2, 3)
    assert types["Outer"].fields[1].type == types["Inner"] == types["struct Inner"]
    assert types["pair"] == Numeric("uint32", 2)
    assert "float4" not in types


@pytest.mark.parametrize("standard", ["CL1.2", "CL2.0", "CL3.0"])
def test_the_prelude_declares_the_language(standard):
    text = """constant sampler_t s = CLK_ADDRESS_CLAMP | CLK_FILTER_LINEAR | CLK_NORMALIZED_COORDS_TRUE;
        kernel void f(global double4 *d, global long *l, read_only image2d_t i, write_only image3d_t o) {
            write_imagef(o, (int4)(0), read_imagef(i, s, (float2)(M_PI_F, FLT_EPSILON)));
            d[0] = convert_double4(as_int4((float4)(NAN, INFINITY, MAXFLOAT, HUGE_VALF))) * M_E * DBL_MAX;
            atom_add(l, get_image_channel_order(i) == CLK_RGBA ? LONG_MAX : INT_MIN);
            mem_fence(CLK_LOCAL_MEM_FENCE);
            printf("%d", shuffle((int2)(1), (uint2)(0)).x);
        }"""
    assert read(text, options=(f"-cl-std={standard}",)).errors == ()


def test_errors_point_at_the_users_file_and_keep_clean_signatures():
    program = read(
        "kernel void good(global int *p) {}\n"
        '#line 1 "second.cl"\n'
        "kernel void bad_body(const global int *p) { int x = missing; }\n"
        "kernel void bad_signature(global real *p) {}\n"
        "typedef unknown guessed; kernel void bad_typedef(global guessed *p) {}\n"
    )
    first = program.errors[0]
    assert (first.file, first.line, first.column, first.code) == ("second.cl", 1, 53, "kernel-source")
    assert "missing" in first.message
    assert "defines" in first.help
    assert list(program.kernels) == ["good", "bad_body"]
    assert program.kernels["good"].parameters[0].may_write
    assert not program.kernels["good"].splittable


@pytest.mark.parametrize(
    "text", ["}{)(", "\0\udcff kernel \ud800", "int a = b;\n" * 50, '#include "absent.h"', "#error caf\udce9"]
)
def test_bad_source_never_raises(text):
    assert 1 <= len(read(text).errors) <= 10


def test_a_bad_define_is_reported_at_the_source():
    assert read("", defines=(("1x", "2"),)).errors[0].file == "f.cl"


def test_options(tmp_path):
    (tmp_path / "real.h").write_text("typedef T real;")
    text = """#include <real.h>
        #if defined(GONE) || !FLAG || !defined(__FAST_RELAXED_MATH__)
        #error wrong
        #endif
        kernel void f(real x) {}"""
    stray = tmp_path / "stray.d"
    options = ("-D T=long -DFLAG -DGONE", "-UGONE", "-I", str(tmp_path), "-cl-fast-relaxed-math", f"-MD -MF {stray}")
    program = read(text, options=options)
    assert program.errors == ()
    assert program.kernels["f"].parameters[0].type == Numeric("int64")
    assert program.headers == (str(tmp_path / "real.h"),)
    assert not stray.exists()


@pytest.mark.parametrize("extension", ["cl_khr_fp64", "cl_khr_fp16", "cl_nv_pragma_unroll"])
def test_extension_macros_are_exactly_the_devices(extension):
    text = f"#ifdef {extension}\nkernel void has() {{}}\n#else\nkernel void lacks() {{}}\n#endif"
    for extensions, name in ((frozenset({extension}), "has"), (frozenset(), "lacks")):
        program = read(text, extensions)
        assert (list(program.kernels), program.errors) == ([name], ())
        assert program.vendor_dependent == (extension != "cl_khr_fp64")


@pytest.mark.parametrize(
    ("opening", "dependent"),
    [
        ("#ifdef __NV_CL_C_VERSION", True),
        ("#if __OPENCL_VERSION__ >= 200", True),
        ("#if 0\n#elif defined(__opencl_c_images)", True),
        ("#define AMD __AMDGCN__\n#if 1 && \\\n AMD", True),
        ("#ifndef __AMDGCN__\n#define __AMDGCN__ 0", True),
        ("#ifdef FP_FAST_FMAF", True),
        ("#ifndef __MY_HEADER_H__\n#define __MY_HEADER_H__", False),
        ("#ifdef __OPENCL_VERSION__", False),
        ("#ifdef __cplusplus", False),
        ("#if TILE > 4 /* not __AMDGCN__ */", False),
    ],
)
def test_vendor_branches_fall_back_to_const(opening, dependent):
    program = read(f"{opening}\n#endif\nkernel void f(global int *p) {{}}")
    assert program.vendor_dependent == program.kernels["f"].parameters[0].may_write == dependent


def test_with_no_device_an_enabled_extension_is_assumed():
    text = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n"
    text += "kernel void f(global half *p) { *p = M_PI_H * sin(*p); }"
    assert read(text).errors == ()
    assert read(text, frozenset()).errors != ()


def test_pyopencls_own_headers_are_found():
    program = read("#include <pyopencl-complex.h>\nkernel void f(global cfloat_t *z) {}")
    assert program.kernels["f"].parameters[0].type.itemsize == 8


def test_header_files_ignores_conditions_and_follows_macros(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/a.h").write_text('#include "b.h"\n#include "../sub/a.h"\n#define LATER "c.h"')
    for name in ("sub/b.h", "c.h", "commented.h"):
        (tmp_path / name).touch()
    text = '#if 0\n# include "sub/a.h"\n#endif\n#include LATER\n#include "absent.h"\n// #include "commented.h"'
    found = header_files(Source(text, include=(str(tmp_path),)))
    assert set(found) == {str(tmp_path / name) for name in ("sub/a.h", "sub/b.h", "c.h")}


def test_including_a_pipe_is_an_error_and_not_a_hang(tmp_path):
    os.mkfifo(tmp_path / "pipe.h")
    assert "pipe" in read('#include "pipe.h"', include=(str(tmp_path),)).errors[0].message


@pytest.mark.parametrize("name", ['"real.h"', "QUOTE(JOIN(re, al).h)"])
def test_the_cache_notices_edited_and_shadowing_headers(tmp_path, name):
    near, far = tmp_path / "near", tmp_path / "far"
    near.mkdir()
    far.mkdir()
    macros = "#define TEXT(x) #x\n#define QUOTE(x) TEXT(x)\n#define JOIN(a, b) a##b\n"
    text = f"{macros}#include {name}\nkernel void f(real x) {{}}"
    for folder, type in ((far, "uint"), (far, "long"), (near, "char")):
        (folder / "real.h").write_text(f"typedef {type} real;")
        program = read(text, include=(str(near), str(far)))
        assert program.kernels["f"].parameters[0].type.c_name == type


def test_a_warm_process_does_not_load_libclang():
    text = "kernel void f(global int *p) { p[get_global_id(0)] = 7; }"
    assert read_program(Source(text), None) is read_program(Source(text), None)
    script = (
        "import sys; from pipeline.frontend.opencl_c import read_program; from pipeline.ir.kernels import Source;"
        "from pipeline.ir.footprints import overwrites;"
        "kernel = read_program(Source(sys.argv[1]), None).kernels['f'];"
        "print(overwrites(kernel, 'p', {}, (4,), (), 16), *(name in sys.modules for name in sys.argv[2:]))"
    )
    command = [sys.executable, "-c", script, text, "clang.cindex", "pipeline.ir.kernel.nodes"]
    first, again = (subprocess.run(command, capture_output=True, text=True, check=True).stdout for _ in range(2))
    assert first.split() == ["True", "False", "True"]
    assert again.split() == ["True", "False", "False"]  # the answer was stored
