// Each axis is moved and scaled by itself, so its taps are worked out once, into a table.

typedef struct {
    wide shifts[NDIM], scales[NDIM];
} Scaling;

// The table holds the taps of each axis of dst in turn. `centre` is 0.5 if elements count as cells, and else 0.
kernel void rescale_taps(global Taps *restrict table, Axes axes, Scaling scaling, wide centre, int mode)
{
    int index = get_global_id(0);
#pragma unroll
    for (int axis = 0; axis < NDIM; axis++) {
        wide at = (index + scaling.shifts[axis] + centre) * scaling.scales[axis] - centre;
        if (index < axes.dst_lengths[axis])
            table[index] = taps_at(at, axes.lengths[axis], axes.strides[axis], mode);
        table += axes.dst_lengths[axis];
    }
}

kernel void rescale(global const SRC *restrict src, global const Taps *restrict table, global DST *restrict dst,
                    int4 shape, uint across, Axes axes, real cval)
{
    Strip strip = own_strip(shape, across);
    if (!strip.exists)
        return;
    int indices[NDIM];
    strip_indices(strip, axes, indices);
    Taps taps[NDIM];
    global const Taps *rows = table;
#pragma unroll
    for (int axis = 0; axis < NDIM; axis++) {
        taps[axis] = table[indices[axis]];
        rows = axis == NDIM - 2 ? table : rows;
        table += axes.dst_lengths[axis];
    }
    dst += strip.plane * shape.s1 * shape.s2 + strip.x;
#pragma unroll
    for (int k = 0; k < ROWS; k++) {
        int y = strip.y + k;
        if (y < shape.s1) {
#if NDIM > 1
            taps[NDIM - 2] = rows[y];
#endif
            dst[y * shape.s2] = interpolated(src, taps, cval);
        }
    }
}
