import numpy as np
import pytest

from pipeline.diagnostics import Location
from pipeline.ir.footprints import KernelLaunch, Overrun, overwrites
from pipeline.ir.footprints.accesses import accesses_of
from pipeline.ir.footprints.bounds import certain_overruns, is_in_bounds, may_touch
from pipeline.ir.footprints.coverage import writes_all
from pipeline.ir.footprints.work_items import halo, item_accesses, own_element

HELPERS = """
typedef struct { float a, b; } Pair;
typedef struct { char a; float b; } Padded;
constant int TWO = 2;
int at(int x, int y, int w) { return y * w + x; }
void put(global float *to, int i) { to[i] = 1; }
void bump(int *i) { ++*i; }
"""
IDS = "int i = get_global_id(0), j = get_global_id(1), k = get_global_id(2);"
SCALARS = {"n": 10, "m": 6}


def source(body, name="f"):
    return f"kernel void {name}(global float *dst, global float *src, int n, int m) {{ {IDS}\n{body}\n}}\n"


# Each body writes exactly `count` floats from the start of dst.
WHOLE = [
    ("dst[i] = src[i];", (10,), 10),
    ("if (i < n) dst[i] = 1;", (16,), 10),
    ("if (i >= n) return; *(dst + i) = 1;", (16,), 10),
    ("bool inside = i < n && j < m; if (!inside) return; dst[j * n + i] = 1;", (16, 8), 60),
    ("if (i >= n || j >= m) return; dst[i * m + j] = 1;", (16, 8), 60),
    ("dst[(k * get_global_size(1) + j) * get_global_size(0) + i] = 1;", (4, 3, 2), 24),
    ("int flat = mad24(j, 4, i); if (flat < n) dst[flat] = 1;", (4, 4), 10),
    ("dst[n - 1 - i] = 1;", (10,), 10),
    ("((global float4 *)dst)[i] = 1;", (5,), 20),
    ("vstore3((float3)(1), i, dst);", (5,), 15),
    ("dst[3 * i] = 1; dst[3 * i + 2] = 1; dst[3 * i + 1] = 1;", (5,), 15),
    ("dst[i] = 1; dst[n + i] = 1;", (10,), 20),
    ("dst += TWO * i; *dst++ = 1; *dst = 1;", (5,), 10),
    ("global Pair *p = (global Pair *)dst + i; p->a = 1; (*p).b = 1;", (5,), 10),
    ("if (src[i] > 0) dst[i] = 1; else dst[i] = 2;", (10,), 10),
    ("if (src[i] > 0) { dst[i + j * n] = 1; return; } dst[n * j + i] = 2;", (10, 6), 60),
    (
        "if (i >= n || j >= m) return;"
        "if (i == 0 || j == 0 || i == n - 1 || j == m - 1) { dst[j * n + i] = 0; return; }"
        "dst[j * n + i] = src[j * n + i - 1];",
        (16, 8),
        60,
    ),
    ("if (i == 0) dst[0] = 0; else dst[i] = 1;", (10,), 10),
    ("for (; i < n; i += get_global_size(0)) dst[i] = 1;", (4,), 10),
    ("for (size_t t = get_global_id(0); t < n; t += get_global_size(0)) dst[t] = 1;", (16,), 10),
    ("while (i < n) { dst[i] = 1; i += get_global_size(0); }", (3,), 10),
    ("for (int t = m - 1; t >= 0; t--) dst[i * m + t] = 1;", (10,), 60),
    ("for (int y = j; y < m; y += 4) for (int x = i; x < n; x += 4) dst[y * n + x] = 1;", (4, 4), 60),
    ("float s = 0; for (int t = 0; t < n; t++) { if (src[t] < 0) break; s++; } dst[i] = s;", (10,), 10),
    ("dst[get_group_id(0) * get_local_size(0) + get_local_id(0)] = 1;", (10,), 10),
    ("do { put(dst, at(i, j, n)); } while (0);", (10, 6), 60),
]
# None of these surely writes ten floats in a launch of ten.
NOT_WHOLE = [
    "dst[i] += 1;",
    "dst[i] = 1; src[i] = dst[i];",
    "if (src[i] > 0) dst[i] = 1;",
    "if (src[i] > 0) return; dst[i] = 1;",
    "if (src[i] > 0) goto end; dst[i] = 1; end:;",
    "if (i != 4) dst[i] = 1;",
    "if (i > 0) dst[i] = 1;",
    "if (src[i] > 0) dst[i] = 1; else dst[9 - i] = 1;",
    "src[i] > 0 && (dst[i] = 1);",
    "dst[2 * i] = 1;",
    "dst[i / 2] = 1;",
    "dst[(uchar)(i + 250)] = 1;",
    "((global float2 *)dst)[i].x = 1;",
    "((global float3 *)dst)[i] = 1;",
    "((global Pair *)dst)[i].a = 1;",
    "Padded value = {1, 2}; ((global Padded *)dst)[i] = value;",
    "vstorea_half3((float3)(1), i, (global half *)dst);",
    "bump(&i); dst[i] = 1;",
    "if (src[i] > 0) i = 0; dst[i] = 1;",
    "if (src[i] > 0) dst = src; dst[i] = 1;",
    "while (src[i] > 0) i++; dst[i] = 1;",
    "local int shared; shared = i; dst[shared] = 1;",
    "for (int t = 0; t < n; t++) if (src[t] > 0) return; dst[i] = 1;",
    "for (int t = 0; t < n; t++) { if (src[t] > 0) break; dst[t] = 1; }",
    "for (int t = 0; t < n; t++) { if (src[t] > 0) continue; dst[t] = 1; }",
    "for (int t = 0; t < n; t++) { dst[t] = 1; t++; }",
    "for (int t = 0; t < n; t++) { dst[t] = 1; n--; }",
    "for (int t = 0; t < m - 6; t++) dst[i] = 1;",
    "for (int t = -1; t < (uint)n; t++) dst[t] = 1;",
    "switch (m) { case 1: dst[i] = 1; }",
    "if (i - 1u < n) dst[i] = 1;",
    "dst[get_local_id(0)] = 1;",
]


@pytest.mark.parametrize(("body", "size", "count"), WHOLE)
def test_whole_writes_are_proved_to_the_byte(kernel_of, body, size, count):
    kernel = kernel_of(HELPERS + source(body))
    assert overwrites(kernel, "dst", SCALARS, size, (), 4 * count)
    assert not overwrites(kernel, "dst", SCALARS, size, (), 4 * count + 1)
    assert certain_overruns(KernelLaunch(kernel, SCALARS, size, ()), {"dst": 4 * count}) == []


@pytest.mark.parametrize("body", NOT_WHOLE)
def test_partial_writes_are_not_proved(kernel_of, body):
    assert not overwrites(kernel_of(HELPERS + source(body)), "dst", SCALARS, (10,), (), 40)


def test_the_device_agrees_with_the_proofs():
    import pyopencl as cl

    from pipeline.ir.target import DeviceFilter
    from pipeline.runtime.machine import OpenCLMachine

    machine = OpenCLMachine({})
    machine.target("default", DeviceFilter())
    context = machine.context("default")
    # One kernel holds every case, since the driver takes long over each kernel that it launches.
    cases = "".join(source(body, f"case{number}") for number, (body, _, _) in enumerate(WHOLE))
    calls = "".join(f"if (which == {number}) case{number}(dst, src, 10, 6);" for number in range(len(WHOLE)))
    entry = f"kernel void f(global float *dst, global float *src, int which) {{ {calls} }}"
    queue = cl.CommandQueue(context)
    kernel = cl.Kernel(cl.Program(context, HELPERS + cases.replace("kernel ", "") + entry).build(), "f")
    flags = cl.mem_flags.COPY_HOST_PTR
    src = cl.Buffer(context, flags, hostbuf=np.random.default_rng(0).normal(size=128).astype(np.float32))
    for number, (body, size, count) in enumerate(WHOLE):
        result = np.full(128, np.nan, np.float32)
        dst = cl.Buffer(context, flags, hostbuf=result)
        kernel(queue, size, (1,) * len(size), dst, src, np.int32(number))
        cl.enqueue_copy(queue, result, dst)
        assert np.flatnonzero(~np.isnan(result)).tolist() == list(range(count)), body


def test_offsets_unknown_arguments_and_empty_launches(kernel_of):
    kernel = kernel_of(source("if (i < n) dst[i] = 1;"))
    assert not overwrites(kernel, "dst", SCALARS, (16,), (1,), 40)
    assert not overwrites(kernel, "dst", {}, (16,), (), 40)
    assert not overwrites(kernel, "dst", SCALARS, (0,), (), 40)
    assert certain_overruns(KernelLaunch(kernel, {}, (16,), ()), {"dst": 4}) == []
    assert certain_overruns(KernelLaunch(kernel, SCALARS, (16,), ()), {}) == []
    assert certain_overruns(KernelLaunch(kernel, SCALARS, (0,), ()), {"dst": 0}) == []
    assert certain_overruns(KernelLaunch(kernel, SCALARS, (2,), (8,)), {"dst": 36})[0].work_item == (9,)


def test_an_int_index_does_not_cover_a_range_that_wraps_it(kernel_of):
    kernel = kernel_of(source("dst[i] = 1;"))
    assert overwrites(kernel, "dst", {}, (2**31,), (), 4 * 2**31)
    assert not overwrites(kernel, "dst", {}, (2**31 + 1,), (), 4 * 2**31 + 4)


def test_an_overrun_names_its_witness(kernel_of):
    kernel = kernel_of(source("dst[i] = src[i + 1] + src[i + 2];"))
    found = certain_overruns(KernelLaunch(kernel, {}, (10,), (0,)), {"dst": 40, "src": 40})
    assert found == [Overrun("src", 10, 10, False, (9,), Location("f.cl", 2, 10, 10))]


@pytest.mark.parametrize(
    ("body", "size", "index", "work_item"),
    [
        ("dst[i] = 1;", (11,), 10, (10,)),
        ("if (i <= n) dst[i] = 1;", (16,), 10, (10,)),
        ("if (i < n) {} else dst[i] = 1;", (16,), 15, (15,)),
        ("dst[i - 1] = 1;", (10,), -1, (0,)),
        ("dst[get_global_id(0) - 1] = 1;", (10,), -1, (0,)),
        ("dst[i - 1u] = 1;", (10,), 2**32 - 1, (0,)),
        ("if (i >= n) return; src[0] = i > 0 ? dst[i + 1] : 0;", (16,), 10, (9,)),
        ("if (src[i] > 0) src[i] = 0; dst[j * 4 + i] = 1;", (4, 3), 11, (3, 2)),
        ("dst[i * j] = 1;", (5, 4), 12, (4, 3)),
        ("dst[min(i + 1, n)] = 1;", (16,), 10, (15,)),
        ("src[0] = vload4(i, dst).x;", (3,), 11, (2,)),
        ("atomic_xchg(dst + i, 1.0f);", (11,), 10, (10,)),
        ("for (int t = 0; t <= n; t++) dst[t] = 1;", (1,), 10, (0,)),
    ],
)
def test_certain_overruns(kernel_of, body, size, index, work_item):
    (found,) = certain_overruns(KernelLaunch(kernel_of(source(body)), SCALARS, size, ()), {"dst": 40})
    assert (found.index, found.count, found.work_item) == (index, 10, work_item)


@pytest.mark.parametrize(
    "body",
    [
        "if (src[i] > 0) dst[i] = 1;",
        "if (src[i] > 0) return; dst[i] = 1;",
        "if (i < n && dst[i] > 0) return;",
        "if (i >= n || dst[i] > 0) return;",
        "src[0] = i < n ? dst[i] : 0;",
        "if (i >= n) i = n - 1; dst[i] = 1;",
        "dst[clamp(i - 1, 0, n - 1)] = 1;",
        "dst[i % n] = dst[i & 7];",
        "if (i - 1u < n) dst[i - 1] = 1;",
        "global float *end = &dst[n]; src[0] = sizeof(dst[i]);",
        "if (i == 2) ((global float4 *)dst)[i].x = 1;",
        "dst[(int)src[i]] = 1;",
        "dst[n / (m - 6)] = 1;",
        "if (get_local_id(0) == 0) dst[i] = 1;",
        "if (dst) dst[i] = 1;",
    ],
)
def test_no_false_alarms(kernel_of, body):
    assert certain_overruns(KernelLaunch(kernel_of(source(body)), SCALARS, (16,), ()), {"dst": 40}) == []


def launch_of(kernel, size=(16,), local=None, **scalars):
    return KernelLaunch(kernel, SCALARS | scalars, size, (), local)


@pytest.mark.parametrize(
    ("body", "may"),
    [
        ("if (i < n) dst[i] = 1; dst[20] = 1;", [range(40), range(80, 84)]),
        ("src[i] = 1;", []),
        ("int at = src[i]; if (at >= 0 && at < n) atomic_inc((global int *)dst + at);", [range(40)]),
        ("if (i < 2) vstore3(vload3(i + 1, dst), i, dst);", [range(36)]),
        ("if (i == 1) ((global float4 *)dst)[i].y = 1;", [range(16, 32)]),
        ("global float *to = src[0] > 0 ? dst : src; to[i] = 1;", [range(64)]),
        ("dst[i] = 1; if (src[i]) goto end; end:;", None),
        ("Pair pair = {.b = 1}; dst[i] = pair.b;", None),
    ],
)
def test_what_may_be_touched(kernel_of, body, may):
    assert may_touch(launch_of(kernel_of(HELPERS + source(body))), "dst") == may


@pytest.mark.parametrize(
    "body",
    [
        "dst[(int)src[0]] = 1;",
        "fract(src[0], dst);",
        "local float t[4]; async_work_group_strided_copy(dst, t, 4, 2, 0);",
        "global float *both[] = {dst, src}; both[i & 1][0] = 1;",
        "struct { global float *to; } held; held.to = dst; held.to[0] = 1;",
        "global float *to = src; for (int t = 0; t < n; t++) { *to = 1; to = dst + 99; }",
        "global float *to = src, **at = &to; *at = dst; to[99] = 1;",
        "dst[(i + INT_MAX) & 1 ? 0 : i * INT_MAX] = 1;",
    ],
)
def test_what_is_not_followed_is_not_proved(kernel_of, body):
    launch = launch_of(kernel_of(source(body)))
    assert not is_in_bounds(launch, "dst", 64)
    assert own_element((launch, "dst")) is None


@pytest.mark.parametrize(
    ("body", "is_whole"),
    [
        ("Pair pair = {.b = i}; dst[i] = pair.b;", True),
        ("#pragma unheard_of\ndst[i] = 1;", True),
        ("#pragma unroll TWO\nfor (int t = 0; t < n; t++) dst[t] = 1;", True),
        ("int3 v = i; v.lo = 1; dst[i] = v.hi.x;", True),
        ("int3 v = i; v.lo = 1; dst[v.x] = 1;", False),
        ("src[0] = ({ i = 0; 1; }); dst[i] = 1;", False),
        ("src[0] = ({ if (src[1]) return; 1; }); dst[i] = 1;", False),
        ("src[0] = _Generic(i, int: 1, default: (dst[i] = 1));", False),
        ("if (src[0]) __builtin_trap(); dst[i] = 1;", False),
    ],
)
def test_what_must_happen_in_opaque_code(kernel_of, body, is_whole):
    launch = launch_of(kernel_of(HELPERS + source(body)), (10,))
    assert writes_all(launch, "dst", 40) == is_whole
    assert may_touch(launch, "dst") is None


def test_tiles_and_private_arrays_have_bounds_too(kernel_of):
    body = """local float tile[8][9]; float row[3]; int x = get_local_id(0), y = get_local_id(1);
        tile[y][x] = src[j * n + i]; barrier(CLK_LOCAL_MEM_FENCE);
        for (int t = 0; t < m; t++) row[t] = tile[x][y];
        dst[(get_group_id(0) * 8 + y) * n + get_group_id(1) * 8 + x] = row[0];"""
    kernel = kernel_of(source(body))
    traced = accesses_of(kernel.footprint)
    sizes = {each.name: each.nbytes or 4 * 4096**2 for each in traced.storages}
    assert [(each.writes, each.phase, len(each.loops)) for each in traced.of("tile")] == [(True, 0, 0), (False, 1, 1)]
    right = launch_of(kernel, (4096, 4096), (8, 8), n=4096, m=3)
    assert all(is_in_bounds(right, name, nbytes) for name, nbytes in sizes.items())
    assert writes_all(right, "dst", sizes["dst"])
    wrong = launch_of(kernel, (4096, 4096), (8, 16), n=4096, m=4)
    assert [each.parameter for each in certain_overruns(wrong, sizes)] == ["dst", "tile", "row"]


def test_an_argument_that_changes_with_the_pass(kernel_of):
    kernel = kernel_of(source("if (i >= n - 1 - m) return; dst[n * (i + m + 1) + m] = 1;"))
    assert may_touch(launch_of(kernel, (1024,), n=1024, m=range(1023)), "dst") == [range(4096, 4 * (1024**2 - 1))]
    assert not is_in_bounds(KernelLaunch(kernel, {"n": 1024}, (1024,)), "dst", 4 * 1024**2)


@pytest.mark.parametrize(
    ("body", "reach"),
    [
        ("dst[0] = src[j * n + i];", ((0, 0), (0, 0))),
        ("if (i && j < m - 2) dst[0] = src[j * n + i - 1] + src[(j + 2) * n + i];", ((-1, 0), (0, 2))),
        (
            "for (int y = -2; y <= 2; y++) for (int x = -3; x <= 3; x++)"
            "dst[0] += src[clamp(j + y, 0, m - 1) * n + clamp(i + x, 0, n - 1)];",
            ((-3, 3), (-2, 2)),
        ),
        ("dst[0] = src[j * n + (i == n - 1 ? i : i + 1)];", ((0, 1), (0, 0))),
        ("dst[0] = src[j * n + (i + 1) % n];", ((-999, 1), (0, 0))),
        ("dst[0] = src[j * n + i + 1];", ((-999, 1), (0, 1))),
    ],
)
def test_halos(kernel_of, body, reach):
    kernel = kernel_of(source(f"if (i >= n || j >= m) return; {body}"))
    assert halo(launch_of(kernel, (1008, 704), n=1000, m=700), "src", (1000, 700), 4) == reach


def test_a_clamped_index_has_a_piece_for_the_inside_and_for_each_edge(kernel_of):
    pieces = item_accesses(launch_of(kernel_of(source("dst[clamp(i - 2, 0, n - 1)] = 1;"))), "dst")
    assert sorted((each.ids[0], each.strides[0], each.constant, each.is_exact) for each in pieces) == [
        ((0, 1), 0, (0, 0), True),
        ((2, 11), 4, (-8, -8), True),
        ((12, 15), 0, (36, 36), True),
    ]


def test_too_much_work_gives_no_answer(kernel_of):
    turns = " + ".join(f"min((i * {2 * k + 3} + j) % {101 + k}, {50 + k})" for k in range(24))
    launch = launch_of(kernel_of(source(f"dst[i] = 1; dst[{turns}] = 1;")), (4096, 4096))
    assert may_touch(launch, "dst") is None
    assert writes_all(launch, "dst", 4 * 4096)

    calls = "".join(f"void g{k + 1}(global float *p) {{ g{k}(p); g{k}(p + 1); }}" for k in range(22))
    kernel = kernel_of(f"void g0(global float *p) {{}} {calls}" + source("g22(src); dst[i] = 1;"))
    assert may_touch(launch_of(kernel), "dst") is None
    assert writes_all(launch_of(kernel), "dst", 64)
