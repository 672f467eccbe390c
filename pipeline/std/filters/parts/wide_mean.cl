// The mean of a wide window along one axis, at a cost that does not grow with the window. A window is the end of one
// block of `taps` elements and the start of the next. Nothing is subtracted, so errors and NaN stay in their window.
kernel void wide_mean(global const SRC *restrict src, global DST *restrict dst, global real *restrict ends, int taps,
                      int before, int planes, int length, int stride, int mode, real cval)
{
    uint blocks = (length - 1) / taps + 1;
    uint item = get_global_id(0);
    uint block = item / stride;
    uint plane = block / blocks;
    if (plane >= planes)
        return;
    int y = (block - plane * blocks) * taps;
    int outputs = min(taps, length - y), top = y - before;
    int column = plane * length * stride + item - block * stride;
    src += column;
    dst += column + y * stride;
    ends += column + y * stride;

    real sum = 0;
    for (int k = taps - 1; k >= 0; k--) {
        sum += sample(src, top + k, length, stride, mode, cval);
        if (k < outputs)
            ends[k * stride] = sum;
    }
    sum = 0;
    for (int k = 0; k < outputs; k++) {
        dst[k * stride] = RESULT(ends[k * stride] + sum);
        sum += sample(src, top + taps + k, length, stride, mode, cval);
    }
}
