// Kernels for loops that are folded. None has a race, so every way of running them gives the same bits.
#define N 1024

constant float weights[4] = {0.125f, 0.25f, 0.375f, 0.2f};
typedef struct { float gain; int shift; float bias[2]; } settings;

kernel void mix_in(global const float *a, global float *b, float x, int k)
{
    int i = get_global_id(0);
    if (i >= N) return;
    b[i] = a[(i + k) & (N - 1)] * 0.5f + x * 0.01f * x + a[i] / (2.5f + x * x) + weights[i & 3];
}

int own_index(void) { return get_global_id(1) * 32 + get_global_id(0); }

kernel void plane(global const float *a, global float *b, settings with)
{
    int at = own_index();
    b[at] = sin(a[(at + with.shift) % N]) * with.gain + with.bias[1] * with.gain - at / (float)get_global_size(0) * 1e-3f;
}

kernel void ids(global uint *h, int t)
{
    uint seen = get_work_dim() + t, at = 0;
    for (int axis = 3; axis >= 0; axis--) {
        at = at * 8 + get_global_id(axis) - get_global_offset(axis);
        seen = seen * 31 + get_global_id(axis) + 3 * get_local_id(axis) + 5 * get_group_id(axis)
            + 7 * get_global_size(axis) + 11 * get_local_size(axis) + 13 * get_num_groups(axis);
    }
    atomic_add(h + at % N, seen);
}

kernel void group_sums(global const float *a, global float *b, local float *part)
{
    int own = get_local_id(0), size = get_local_size(0);
    part[own] = a[get_global_id(0)];
    for (int reach = 1; reach < size; reach *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (own % (2 * reach) == 0 && own + reach < size) part[own] += part[own + reach];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    b[get_global_id(0)] = part[0] / size * 0.5f + 0.25f * a[get_global_id(0)];
}

void settle(void) { barrier(CLK_LOCAL_MEM_FENCE); }

kernel void turn_tiles(global const float *a, global float *b, int skipped)
{
    local float tile[8][9];
    local int count;
    if (get_group_id(0) == skipped) return;
    int x = get_local_id(0), y = get_local_id(1);
    if (x + y == 0) count = 0;
    tile[y][x] = a[own_index()];
    settle();
    atomic_add(&count, x < y);
    settle();
    if (x == 3) return;
    b[own_index()] = tile[x][y] + count * 1e-3f;
}

kernel void tally(global const float *a, global int *counts, constant float *limit, float2 scale)
{
    if (a[get_global_id(0)] * scale.x + scale.y > *limit) atomic_inc(counts + (get_global_id(0) & 3));
}

kernel void note(global long *whole, global double *real, int at, long k, double x)
{
    whole[at] = k;
    real[at] = x;
}

kernel void shrink(global const float *a, global float *b, int most)
{
    local float part[64];
    local int is_small;
    int own = get_local_id(0);
    part[own] = a[get_global_id(0)];
    for (int round = 0; round < most % 5; round++) {
        barrier(CLK_LOCAL_MEM_FENCE);
        float other = part[63 - own];
        if (own == 0) is_small = other < 0.3f;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (is_small) break;
        part[own] = fmin(other, 0.9f);
    }
    b[get_global_id(0)] = part[own];
}
