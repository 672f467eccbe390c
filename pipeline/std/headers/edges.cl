// What lies beyond an array's edge, in SciPy's five modes.

enum { REFLECT, CONSTANT, NEAREST, MIRROR, WRAP };

// The index that stands for `at` along an axis of `length` elements, or -1 for the constant.
int edge_index(int at, int length, int mode)
{
    if ((uint)at < (uint)length)
        return at;
    if (mode == CONSTANT)
        return -1;
    if (mode == NEAREST || length == 1)
        return at < 0 ? 0 : length - 1;
    if (mode == WRAP)
        return at < 0 ? length - 1 - (-1 - at) % length : at % length;
    uint repeats_edge = mode == REFLECT;
    uint period = 2 * (length - 1 + repeats_edge);
    uint phase = (at < 0 ? -at - repeats_edge : at) % period;
    return phase < (uint)length ? phase : period - repeats_edge - phase;
}

// Element `at` of a line whose elements are `stride` apart.
SRC edge_load(global const SRC *line, int at, int length, int stride, int mode, SRC outside)
{
    int index = edge_index(at, length, mode);
    return index < 0 ? outside : line[index * stride];
}
