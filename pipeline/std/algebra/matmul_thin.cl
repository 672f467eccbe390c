// For a result too thin to fill tiles, or a device whose groups are too small for them.
// The depth is cut into parts of `span`, and dst has the shape [parts, size].
// `lanes` neighbouring work-items, a power of two, share each sum.
__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void matmul_thin(global const SRC *restrict src, global const OTHER *restrict other, global DST *restrict dst,
                        PRODUCT_PARAMETERS, int size, int lanes, int span)
{
    local DST shares[ITEMS];
    int item = get_local_id(0), lane = item % lanes, together = ITEMS / lanes, groups = (size + together - 1) / together;
    int part = get_group_id(0) / groups, output = get_group_id(0) % groups * together + item / lanes;
    DST sum = 0;
    if (output < size) {
        int line = output / columns, layer = line / rows, first = part * span, stop = first + min(span, depth - first);
        src += layer_start(layer, layers, src_steps) + line % rows * depth;
        other += layer_start(layer, layers, other_steps) + output % columns;
#pragma unroll 4
        for (int k = first + lane; k < stop; k += lanes)
            sum += (DST)src[k] * (DST)other[k * columns];
    }
    shares[item] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane == 0 && output < size) {
        for (int next = 1; next < lanes; next++)
            sum += shares[item + next];
        dst[part * size + output] = sum;
    }
}

kernel void matmul_merge(global const DST *restrict partial, global DST *restrict dst, int size, int parts)
{
    int output = get_global_id(0);
    DST sum = 0;
#pragma unroll 8
    for (int part = 0; part < parts; part++)
        sum += partial[part * size + output];
    dst[output] = sum;
}
