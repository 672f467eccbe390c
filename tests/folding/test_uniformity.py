"""A barrier that only some work-items reach could hang a folded loop."""

import pytest

from pipeline.frontend.opencl_c import module_of
from pipeline.ir.kernel.analysis.uniformity import divergent_barrier
from pipeline.ir.kernels import Source
from pipeline.ir.target import Target

HEAD = """
#define B barrier(CLK_LOCAL_MEM_FENCE)
void wait(void) { B; }
int same(int x) { return x; }
kernel void f(global int *a, int n) { int own = get_local_id(0), i, k = 0;
"""
UNIFORM = [
    "if (get_group_id(0) == n) return; B;",
    "B; if (own) return; a[own] = 1;",
    "for (i = 0; i < n; i++) { if (own < i) a[own]++; if (i == n - 1) break; wait(); }",
    "if (own == 3) for (i = own; i < n; i++) k++; for (i = 2; i < n; i *= 2) B;",
    "for (i = 0; i < same(n); i++) { while (k < own) { if (a[k++]) break; } B; }",
]
DIVERGENT = [
    "if (own >= n) return; B;",
    "if (own < n) wait();",
    "for (i = own; i < n; i++) B;",
    "for (i = 0; i < n; i++) { B; if (own == i) break; }",
    "for (i = 0; i < n; i++) { if (own == i) continue; B; }",
    "for (i = 0; i < n; i++) { B; if (own) i++; }",
    "for (i = 0; i < own; i++) k += 0; for (; i < n; i++) B;",
    "for (i = 0; i < n; i++) if (a[own]) break; if (i) B;",
    "i = own; for (i = i + 1; i < n; i++) B;",
    "int *p = &i; for (i = 0; i < n; i++) { B; *p += own; }",
    "if (own) k = 1; if (same(k)) B;",
    "if (atomic_inc(a)) B;",
]


@pytest.mark.parametrize("code", UNIFORM + DIVERGENT)
def test_a_barrier_is_divergent_if_an_id_can_decide_who_reaches_it(code):
    module = module_of(Source(f"{HEAD}{code}}}"), Target())
    assert (divergent_barrier(module) is not None) == (code in DIVERGENT)
