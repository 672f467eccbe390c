// The second difference along one axis, at element `at` of the array, whose index on that axis is `index`.
// As in SciPy, it has dst's type before it is added to the others. A negative mode leaves the axis out.
DST second_difference(global const SRC *src, int at, int index, int length, int stride, int mode, real cval)
{
    if (mode < 0)
        return 0;
    int previous = index - 1, next = index + 1;
    if (previous < 0)
        previous = mode == CONSTANT ? -1 : mode == WRAP ? length - 1 : min((int)(mode == MIRROR), length - 1);
    if (next == length)
        next = mode == CONSTANT ? -1 : mode == WRAP ? 0 : max(index - (mode == MIRROR), 0);
    real own = src[at];
    real low = previous < 0 ? cval : (real)src[at + (previous - index) * stride];
    real high = next < 0 ? cval : (real)src[at + (next - index) * stride];
#if FLOAT_BITS(DST) == 32
    return (low - own) + (high - own); // exact for close neighbours, which float would otherwise lose
#elif IS_MASK
    return fabs(low + high - 2 * own) >= 1;
#else
    return TO_DST(low + high - 2 * own);
#endif
}

// `stack` has the lengths of the three axes before the last two, of which the last STACKED exist.
kernel void laplace(global const SRC *restrict src, global DST *restrict dst, int4 shape, uint across, int4 stack,
                    int8 modes, real cval)
{
    Strip strip = own_strip(shape, across);
    if (!strip.exists)
        return;
    int area = shape.s1 * shape.s2;
    int outer = STACKED > 1 ? strip.plane / stack.s2 : 0, first = STACKED > 2 ? outer / stack.s1 : 0;
    int second = outer - first * stack.s1, third = strip.plane - outer * stack.s2;
#pragma unroll
    for (int k = 0; k < ROWS; k++) {
        int y = strip.y + k;
        if (y >= shape.s1)
            continue;
        int at = strip.plane * area + y * shape.s2 + strip.x;
        DST sum = 0;
        if (STACKED > 2)
            sum += second_difference(src, at, first, stack.s0, stack.s1 * stack.s2 * area, modes.s0, cval);
        if (STACKED > 1)
            sum += second_difference(src, at, second, stack.s1, stack.s2 * area, modes.s1, cval);
        if (STACKED > 0)
            sum += second_difference(src, at, third, stack.s2, area, modes.s2, cval);
        sum += second_difference(src, at, y, shape.s1, shape.s2, modes.s3, cval);
        sum += second_difference(src, at, strip.x, shape.s2, 1, modes.s4, cval);
        dst[at] = IS_MASK ? sum != 0 : sum;
    }
}
