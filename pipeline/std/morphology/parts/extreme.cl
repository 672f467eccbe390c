// The least or greatest of a sliding window along one axis. The array is seen as [lines or planes, length, stride].

SRC better(SRC a, SRC b, int greatest)
{
#if FLOAT_BITS(SRC)
    return (greatest ? b > a : b < a) || a != a ? b : a; // NaN is passed over
#else
    return (greatest ? b > a : b < a) ? b : a;
#endif
}

// Van Herk's running extreme: a window is the end of one block of `size` elements and the start of the next.
// A work-item makes one block of outputs, at a cost that does not grow with the window.
kernel void extreme_columns(global const SRC *restrict src, global SRC *restrict dst, int size, int before,
                            int greatest, int planes, int length, int stride, int mode, SRC cval)
{
    uint blocks = (length + size - 1) / size;
    uint item = get_global_id(0);
    uint block = item / stride;
    uint plane = block / blocks;
    if (plane >= planes)
        return;
    int y = (block - plane * blocks) * size;
    int outputs = min(size, length - y);
    int top = y - before;
    int column = plane * length * stride + item - block * stride;
    src += column;
    dst += column + y * stride;

    SRC best = edge_load(src, top + size - 1, length, stride, mode, cval);
#pragma unroll 4
    for (int k = size - 1; k >= 0; k--) {
        best = better(best, edge_load(src, top + k, length, stride, mode, cval), greatest);
        if (k < outputs)
            dst[k * stride] = best;
    }
    best = edge_load(src, top + size - 1, length, stride, mode, cval);
#pragma unroll 4
    for (int k = 1; k < outputs; k++) {
        best = better(best, edge_load(src, top + size - 1 + k, length, stride, mode, cval), greatest);
        dst[k * stride] = better(dst[k * stride], best, greatest);
    }
}

// Along the last axis that would scatter a GPU's reads. Here a work-group doubles the window in local memory.
__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void extreme_rows(global const SRC *restrict src, global SRC *restrict dst, int size, int before,
                         int greatest, int length, int mode, SRC cval)
{
    local SRC tiles[2 * TILE];
    int span = TILE - size + 1;
    uint spans = (length + span - 1) / span;
    uint line = get_group_id(0) / spans;
    int start = (get_group_id(0) - line * spans) * span;
    int outputs = min(span, length - start);
    int item = get_local_id(0);
    src += line * length;
    dst += line * length + start;

    for (int x = item; x < outputs + size - 1; x += ITEMS)
        tiles[x] = edge_load(src, start - before + x, length, 1, mode, cval);
    barrier(CLK_LOCAL_MEM_FENCE);
    int width = 1, from = 0;
    for (; 2 * width < size; width *= 2, from = TILE - from) {
        for (int x = item; x < outputs + size - 2 * width; x += ITEMS)
            tiles[TILE - from + x] = better(tiles[from + x], tiles[from + x + width], greatest);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    for (int x = item; x < outputs; x += ITEMS)
        dst[x] = better(tiles[from + x], tiles[from + x + size - width], greatest);
}
