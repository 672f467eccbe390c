#define ROWS_AN_ITEM 4

// An integer result is truncated, so it only agrees with SciPy's if every rounding does.
#if !FLOAT_BITS(DST)
#pragma OPENCL FP_CONTRACT OFF
#endif

// A work-item makes one output in each of a few rows, so that each weight and column index serves them all.
kernel void convolve(global const SRC *restrict src, global const WEIGHT *restrict weights, global DST *restrict dst,
                     int4 shape, int4 box, int4 before, int16 stack, int mode, real cval)
{
    uint blocks = (shape.s1 + ROWS_AN_ITEM - 1) / ROWS_AN_ITEM;
    uint item = get_global_id(0), block = item / shape.s2;
    int x = item - block * shape.s2, z = block / blocks, y = (block - z * blocks) * ROWS_AN_ITEM;
    if (z >= shape.s0)
        return;
    int4 first = (int4)(z, y, x, 0) - before;
    int4 last = first + box + (int4)(0, ROWS_AN_ITEM - 1, 0, 0);
    int inside = all(first.s12 >= 0) && all(last.s12 <= shape.s12);
    weights += box.s0 * box.s1 * box.s2;

    // As in SciPy, a weight of zero ignores its element, even if that is not finite.
    real sums[ROWS_AN_ITEM] = {0};
    for (int dz = 0; dz < box.s0; dz++) {
        int plane = window_plane(z, dz, stack, mode);
        for (int dy = 0; dy < box.s1; dy++) {
            if (inside && plane >= 0) {
                global const SRC *line = src + (plane * shape.s1 + first.s1 + dy) * shape.s2 + first.s2;
                for (int dx = 0; dx < box.s2; dx++) {
                    real weight = *--weights;
#pragma unroll
                    for (int k = 0; k < ROWS_AN_ITEM; k++) {
                        real value = line[k * shape.s2 + dx];
                        sums[k] = weight != 0 ? sums[k] + weight * value : sums[k];
                    }
                }
                continue;
            }
            for (int dx = 0; dx < box.s2; dx++) {
                real weight = *--weights;
                int column = edge_index(first.s2 + dx, shape.s2, mode);
#pragma unroll
                for (int k = 0; k < ROWS_AN_ITEM; k++) {
                    int row = edge_index(first.s1 + dy + k, shape.s1, mode);
                    int at = (plane * shape.s1 + row) * shape.s2 + column;
                    real value = (plane | row | column) < 0 ? cval : (real)src[at];
                    sums[k] = weight != 0 ? sums[k] + weight * value : sums[k];
                }
            }
        }
    }
#pragma unroll
    for (int k = 0; k < ROWS_AN_ITEM; k++)
        if (y + k < shape.s1)
            dst[(z * shape.s1 + y + k) * shape.s2 + x] = TO_DST(sums[k]);
}
