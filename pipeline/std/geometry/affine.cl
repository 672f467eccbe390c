// Element `index` of dst is src at matrix @ index + offset.

typedef struct {
    wide matrix[NDIM * DST_NDIM], offset[NDIM]; // flat, since Mesa takes no array of arrays as an argument
} Affine;

kernel void affine(global const SRC *restrict src, global DST *restrict dst, int4 shape, uint across, Axes axes,
                   Affine map, int mode, real cval)
{
    Strip strip = own_strip(shape, across);
    if (!strip.exists)
        return;
    int indices[DST_NDIM];
    strip_indices(strip, axes, indices);
    dst += strip.plane * shape.s1 * shape.s2 + strip.x;
    for (int y = strip.y; y < min(strip.y + ROWS, shape.s1); y++) {
#if DST_NDIM > 1
        indices[DST_NDIM - 2] = y;
#endif
        Taps taps[NDIM];
#pragma unroll
        for (int axis = 0; axis < NDIM; axis++)
            if (IS_MOVED(axis)) {
                wide at = map.offset[axis]; // added up in SciPy's order
#pragma unroll
                for (int other = 0; other < DST_NDIM; other++)
                    at += indices[other] * map.matrix[axis * DST_NDIM + other];
                taps[axis] = taps_at(at, axes.lengths[axis], axes.strides[axis], mode);
            } else
                taps[axis].low = taps[axis].high = indices[min(axis, DST_NDIM - 1)] * axes.strides[axis];
        dst[y * shape.s2] = interpolated(src, taps, cval);
    }
}
