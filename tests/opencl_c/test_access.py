import pytest

HELPERS = """
typedef struct { global float *held; } Holder;
typedef struct { float a; float row[4]; float4 v; } Record;
#define PUT(where, what) (where) = (what)
#define LANE ((global float4 *)p)[0].xyzw
void put(global float *to) { *to = 1; }
void put_later(global float *to);
float get(global float *from) { return from[0]; }
global float *next(global float *from) { return from + 1; }
void relay(global float *to) { put(next(to)); }
void ignore(global float *unused) {}
void elsewhere(global float *unknown);
void through(global float **to) { **to = 1; }
__attribute__((overloadable)) void either(global float *to, int n) { to[0] = n; }
__attribute__((overloadable)) void either(global float *from, float x) { x = from[0]; }
kernel void other(global float *to) { to[0] = 1; }
"""

WRITES = [
    "p[0] = 1;",
    "0[p] = 1;",
    "*(p + n) = 1;",
    "*p++ = 1;",
    "*(p += 2) = 1;",
    "(*&p[1]) = 1;",
    "PUT(p[n], 2);",
    "LANE = 0;",
    "global float *a = p, *b; b = a + 1; b[0] = 1;",
    "global float *a = q; for (int k = 0; k < 2; k++) { *a = 1; a = p; }",
    "global float *a; (a = p)[0] = 1;",
    "(n ? p : q)[0] = 1;",
    "(n, p)[0] = 1;",
    "((global int *)p)[0] = 1;",
    "const global float *c = p; ((global float *)c)[0] = 1;",
    "((global float4 *)p)[0].lo.x = 1;",
    "((global float4 *)p)[0][n] = 1;",
    "((global Record *)p)->row[n] = 1;",
    "((global Record *)p)[1].v.xy = 1;",
    "global float *row = ((global Record *)p)->row; row[0] = 1;",
    "((global float (*)[4])p)[n][1] = 1;",
    "put(p);",
    "put_later(p);",
    "relay(p);",
    "*next(next(p)) = 1;",
    "other(p);",
    "either(p, 1);",
    "vstore4((float4)(1), 0, p);",
    "vstore_half_rte(1.0f, 0, (global half *)p);",
    "sincos(1.0f, p);",
    "fract(1.0f, &p[1]);",
    "remquo(1.0f, 2.0f, (global int *)p);",
    "local float t[4]; async_work_group_copy(p, t, 4, 0);",
    "if (p && p != q) p[0] = sizeof(p[0]);",
    "#pragma unroll\nfor (int k = 0; k < 2; k++) p[k] = 1;",
    "switch (n) { case 1: p[0] = 1; }",
    "again: p += 1; *p = 1; if (n--) goto again;",
    "p[__builtin_clz(n)] = ({ n + 1; });",
    "switch (n) { case 0 ... 3: p[0] = 1; }",
    "((global float3 *)p)[0].hi = 1;",
]
READS = [
    "q[0] = p[0];",
    "q[(int)*p] = 1;",
    "q[0] = get(next(p));",
    "either(p, 1.0f);",
    "global float *a = p + n; q[0] = a[1];",
    "vstore4(vload4(0, p), 0, q);",
    "q[0] = vload_half(0, (global half *)p);",
    "q[0] = as_int(p[0]);",
    "q[0] = ((global float4 *)p)[0].y;",
    "float2 twice = ((global float4 *)p)[0].xx;",
    "float2 pair = (float2)(p[0], p[1]); float list[2] = {p[0], p[1]};",
    "Record copy = *(global Record *)p;",
    "Record made = {.a = p[0]};",
    "q[0] = n ? p[0] : p[1];",
    "q[0] = p[__builtin_clz(n)];",
    "q[0] = ({ global float *a = p + 1; a[0]; });",
    "struct Link { global struct Link *next; float v; }; q[0] = ((global struct Link *)p)[n].v;",
    "#pragma pack(1)\nq[0] = p[0];",
    "local float t[4]; async_work_group_copy(t, p, 4, 0);",
]
READS_AND_WRITES = [
    "p[0] += 1;",
    "p[0]++;",
    "p[0] = p[1];",
    "((global float4 *)p)[0].x *= 2;",
    "atomic_inc((global int *)p);",
    "atomic_xchg(p, 1.0f);",
    "Holder h = {p}; h.held[0] = 1;",
    "Holder h = {.held = p}; h.held[0] = 1;",
    "Holder h; h.held = p; h.held[0] = 1;",
    "global float *both[2] = {p, q}; both[n][0] = 1;",
    "*(global float *)(size_t)p = 1;",
    "*(global float *)as_ulong(p) = 1;",
    "q[p - q] = 1;",
    "through(&p);",
    "global float *a = p; through(&a);",
    "elsewhere(p);",
    "*({ p; }) = 1;",
    "*({ last: p; }) = 1;",
    "*(p ?: q) = 1;",
    "*__builtin_choose_expr(1, p, q) = 1;",
    "__sync_fetch_and_add((global int *)p, 1);",
    '__asm__("" :: "r"(p));',
    '__asm__("" : "=r"(p[0]));',
]
UNUSED = ["", "(void)p;", "ignore(p);", "q[0] = sizeof(*p);", "if (!p) return;", "p = q; q = 0;"]
CASES = [
    *((body, False, True) for body in WRITES),
    *((body, True, False) for body in READS),
    *((body, True, True) for body in READS_AND_WRITES),
    *((body, False, False) for body in UNUSED),
]


@pytest.mark.parametrize(("body", "reads", "writes"), CASES)
def test_access_follows_the_body(kernel_of, body, reads, writes):
    text = HELPERS + f"kernel void f(global float *p, global float *q, int n) {{\n{body}\n}}\n"
    pointer = kernel_of(text + "void put_later(global float *to) { to[0] = 1; }").parameters[0]
    assert (pointer.may_read, pointer.may_write) == (reads, writes)


def test_a_const_pointer_that_is_written_is_reported(kernel_of):
    kernel = kernel_of("kernel void f(const global int *p) { *(global int *)p = 1; }")
    assert kernel.parameters[0].may_write


def test_generic_pointers_are_followed(kernel_of):
    text = "void copy(int *a, int *b) { *a = *b; } kernel void f(global int p[], global int *q) { copy(p, q); }"
    modes = [(each.may_read, each.may_write) for each in kernel_of(text, "-cl-std=CL2.0").parameters]
    assert modes == [(False, True), (True, False)]


def test_a_block_makes_every_pointer_escape(kernel_of):
    text = "kernel void f(global int *p) { global int *(^get)(void) = ^{ return p; }; *get() = 1; }"
    assert kernel_of(text, "-cl-std=CL2.0").parameters[0].may_write


@pytest.mark.parametrize(
    "text",
    [
        "kernel void f(global int *p, int n) { p[n" + " + n" * 1500 + "] = 1; }",
        "kernel void f(global int *p, int n) { " + "if (n == 1) p[n] = 1; else " * 600 + "return; }",
        "kernel void f(global int *p, int n) { " + "n = n * n + n; " * 200 + "p[n] = 1; }",
        "void g0(global int *p) { *p = 1; }"
        + "".join(f"void g{k + 1}(global int *p) {{ g{k}(p); g{k}(p); }}" for k in range(400))
        + "kernel void f(global int *p) { g400(p); }",
    ],
    ids=["long sum", "else-if chain", "growing term", "call chain"],
)
def test_very_deep_source_is_still_sound(kernel_of, text):
    pointer = kernel_of(text).parameters[0]
    assert (pointer.may_read, pointer.may_write) == (False, True)


@pytest.mark.parametrize(
    "body",
    [
        "*q = p[0]" + " + p[n] * 2" * 300 + ";",
        "if (n == 1) for (; p < q; p++) *q = ((global int4 *)p)->y; else " * 200 + "return;",
    ],
    ids=["long sum", "else-if chain"],
)
def test_very_deep_source_leaves_an_input_unwritten(kernel_of, body):
    kernel = kernel_of(f"kernel void f(global int *p, global int *q, int n) {{ {body} }}")
    assert [(each.may_read, each.may_write) for each in kernel.parameters[:2]] == [(True, False), (False, True)]


@pytest.mark.parametrize(
    ("body", "splittable"),
    [
        ("p[get_global_id(0)] = sqrt((float)get_work_dim());", True),
        ("atomic_inc(p);", True),
        ("goto end; end: p[0] = 1;", True),
        ("goto end; end: p[0] = get_local_id(0);", False),
        ('__asm__("nop");', False),
        ("p[0] = get_global_size(0);", False),
        ("p[0] = get_global_offset(0);", False),
        ("p[0] = indirectly();", False),
        ("p[0] = undefined();", False),
        ("barrier(CLK_GLOBAL_MEM_FENCE);", False),
        ("local int shared; shared = 1;", False),
        ("local int shared[2][2]; shared[0][0] = 1;", False),
    ],
)
def test_splittable(kernel_of, body, splittable):
    helpers = "int undefined(); int lane() { return get_local_id(0); } int indirectly() { return lane(); }"
    assert kernel_of(f"{helpers} kernel void f(global int *p) {{ {body} }}").splittable == splittable


def test_a_local_parameter_forbids_splitting(kernel_of):
    assert not kernel_of("kernel void f(local int *p) {}").splittable
