// Correlation along one axis. The array is seen as [lines or planes, length, stride].

#define ROW_ITEMS 32
#define ROW_OUTPUTS 4
#define COLUMN_OUTPUTS 8

// A mean is divided last, so that a sum of integers is exact.
#ifdef IS_MEAN
#define WEIGHTS
#define WEIGHT(tap) 1
#define RESULT(sum) TO_DST((sum) / taps)
#else
#define WEIGHTS global const real *restrict weights, int first,
#define WEIGHT(tap) weights[first + (tap)]
#define RESULT(sum) TO_DST(sum)
#endif

real sample(global const SRC *line, int at, int length, int stride, int mode, real outside)
{
    int index = edge_index(at, length, mode);
    return index < 0 ? outside : (real)line[index * stride];
}

// The last axis. Neighbouring work-items read neighbouring elements, and each weight serves several outputs.
kernel void correlate_rows(global const SRC *restrict src, global DST *restrict dst,
                           WEIGHTS int taps, int before, int lines, int length, int mode,
                           real cval)
{
    const int span = ROW_ITEMS * ROW_OUTPUTS;
    uint spans = (length + span - 1) / span;
    uint piece = get_global_id(0) / ROW_ITEMS;
    uint line = piece / spans;
    if (line >= lines)
        return;
    int start = (piece - line * spans) * span;
    int x = start + get_global_id(0) % ROW_ITEMS;
    src += line * length;
    dst += line * length;

    real sums[ROW_OUTPUTS] = {0};
    if (start >= before && taps - 1 - before <= length - start - span) {
        global const SRC *window = src + x - before;
        for (int tap = 0; tap < taps; tap++) {
            real weight = WEIGHT(tap);
#pragma unroll
            for (int k = 0; k < ROW_OUTPUTS; k++)
                sums[k] += weight * (real)window[tap + k * ROW_ITEMS];
        }
    } else if (x < length) {
        for (int tap = 0; tap < taps; tap++) {
            real weight = WEIGHT(tap);
#pragma unroll
            for (int k = 0; k < ROW_OUTPUTS; k++) {
                int centre = min(x + k * ROW_ITEMS, length - 1);
                sums[k] += weight * sample(src, centre - before + tap, length, 1, mode, cval);
            }
        }
    }
#pragma unroll
    for (int k = 0; k < ROW_OUTPUTS; k++)
        if (x + k * ROW_ITEMS < length)
            dst[x + k * ROW_ITEMS] = RESULT(sums[k]);
}

// Adds one tap to each sum, as the window slides on by one element.
void slide(real *sums, real *window, real weight, real next)
{
#pragma unroll
    for (int k = 0; k < COLUMN_OUTPUTS; k++) {
        window[k] = k + 1 < COLUMN_OUTPUTS ? window[k + 1] : next;
        sums[k] += weight * window[k];
    }
}

// Any other axis. A work-item slides a window of registers down its column, and so loads each element once.
kernel void correlate_columns(global const SRC *restrict src, global DST *restrict dst,
                              WEIGHTS int taps, int before, int planes, int length,
                              int stride, int mode, real cval)
{
    uint blocks = (length + COLUMN_OUTPUTS - 1) / COLUMN_OUTPUTS;
    uint item = get_global_id(0);
    uint block = item / stride;
    uint plane = block / blocks;
    if (plane >= planes)
        return;
    int y = (block - plane * blocks) * COLUMN_OUTPUTS;
    int top = y - before;
    int column = plane * length * stride + item - block * stride;
    src += column;
    dst += column;

    real sums[COLUMN_OUTPUTS] = {0};
    real window[COLUMN_OUTPUTS];
    if (top >= 0 && taps + COLUMN_OUTPUTS - 1 <= length - top) {
        src += top * stride;
#pragma unroll
        for (int k = 1; k < COLUMN_OUTPUTS; k++, src += stride)
            window[k] = *src;
#pragma unroll 8
        for (int tap = 0; tap < taps; tap++, src += stride)
            slide(sums, window, WEIGHT(tap), *src);
    } else {
#pragma unroll
        for (int k = 1; k < COLUMN_OUTPUTS; k++, top++)
            window[k] = sample(src, top, length, stride, mode, cval);
        for (int tap = 0; tap < taps; tap++, top++)
            slide(sums, window, WEIGHT(tap), sample(src, top, length, stride, mode, cval));
    }
#pragma unroll
    for (int k = 0; k < COLUMN_OUTPUTS; k++)
        if (y + k < length)
            dst[(y + k) * stride] = RESULT(sums[k]);
}
