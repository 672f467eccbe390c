// A work-group of 256 makes a tile of 128 by 128. Each work-item keeps four blocks of 4 by 4 in registers.
// With WHOLE, depth is a multiple of SLAB and columns of 4, so that every load is an aligned vector.
// With 2 BUFFERS, one slab is stored while another is in use, and each takes one barrier.

#define TILE 128
#define SLAB 8 // how much of the depth is in a buffer

#define DST4 JOIN(DST, 4)
#define CONVERTED JOIN(convert_, DST4)

// Rows and columns past the edge repeat the last, and their results are dropped. Depths past the edge must give 0.
DST4 along_depth(global const SRC *row, int k, int depth)
{
#if WHOLE
    return CONVERTED(*(global const JOIN(SRC, 4) *)(row + k));
#else
    return (DST4)(k < depth ? (DST)row[k] : (DST)0, k + 1 < depth ? (DST)row[k + 1] : (DST)0,
                  k + 2 < depth ? (DST)row[k + 2] : (DST)0, k + 3 < depth ? (DST)row[k + 3] : (DST)0);
#endif
}

DST4 along_columns(global const OTHER *other, int k, int column, int depth, int columns)
{
#if WHOLE
    return CONVERTED(*(global const JOIN(OTHER, 4) *)(other + k * columns + min(column, columns - 4)));
#else
    if (k >= depth)
        return 0;
    other += k * columns;
    int last = columns - 1;
    return (DST4)((DST)other[min(column, last)], (DST)other[min(column + 1, last)], (DST)other[min(column + 2, last)],
                  (DST)other[min(column + 3, last)]);
#endif
}

// It has no reqd_work_group_size, since that would make NVIDIA's compiler drop the limit on its registers.
kernel void matmul_tiles(global const SRC *restrict src, global const OTHER *restrict other, global DST *restrict dst,
                         PRODUCT_PARAMETERS)
{
    local DST4 src_slabs[BUFFERS][SLAB][TILE / 4 + PADDING], other_slabs[BUFFERS][SLAB][TILE / 4];
    uint across = (columns + TILE - 1) / TILE, down = (rows + TILE - 1) / TILE;
    uint group = get_group_id(0), band = group / across, layer = band / down;
    int left = (group - band * across) * TILE, top = (band - layer * down) * TILE;
    uint item = get_local_id(0), lane = item % 32, warp = item / 32;
    // A warp makes 32 by 64. Its neighbouring lanes share one operand or the other, which local memory broadcasts.
    int x = warp % 2 * 16 + lane / 2 % 8, y = warp / 2 * 8 + lane / 16 * 2 + lane % 2;
    int src_row = item / 2, src_k = item % 2 * 4, other_k = warp, other_column = left + 4 * lane;
    src += layer_start(layer, layers, src_steps) + min(top + src_row, rows - 1) * depth;
    other += layer_start(layer, layers, other_steps);

    DST4 sums[8][2];
#pragma unroll
    for (int row = 0; row < 8; row++)
        sums[row][0] = sums[row][1] = 0;
    DST4 next_src = along_depth(src, src_k, depth), next_other = along_columns(other, other_k, other_column, depth, columns);
    for (int start = 0, buffer = 0; start < depth; start += SLAB, buffer ^= BUFFERS - 1) {
        ((local DST *)src_slabs[buffer][src_k])[src_row] = next_src.x;
        ((local DST *)src_slabs[buffer][src_k + 1])[src_row] = next_src.y;
        ((local DST *)src_slabs[buffer][src_k + 2])[src_row] = next_src.z;
        ((local DST *)src_slabs[buffer][src_k + 3])[src_row] = next_src.w;
        other_slabs[buffer][other_k][lane] = next_other;
        barrier(CLK_LOCAL_MEM_FENCE);

        // The next slab is on its way while this one is multiplied. Without the branch, NVIDIA is a seventh slower.
        if (start + SLAB < depth) {
            next_src = along_depth(src, start + SLAB + src_k, depth);
            next_other = along_columns(other, start + SLAB + other_k, other_column, depth, columns);
        }
#pragma unroll
        for (int k = 0; k < SLAB; k++) {
            DST4 upper = src_slabs[buffer][k][y], lower = src_slabs[buffer][k][y + 4];
            DST4 near = other_slabs[buffer][k][x], far = other_slabs[buffer][k][x + 8];
            DST factors[8] = {upper.x, upper.y, upper.z, upper.w, lower.x, lower.y, lower.z, lower.w};
#pragma unroll
            for (int row = 0; row < 8; row++) {
                sums[row][0] += factors[row] * near;
                sums[row][1] += factors[row] * far;
            }
        }
#if BUFFERS == 1
        barrier(CLK_LOCAL_MEM_FENCE);
#endif
    }

    dst += layer * rows * columns;
#pragma unroll
    for (int row = 0; row < 8; row++) {
        int dst_row = top + 4 * y + row / 4 * 16 + row % 4;
#pragma unroll
        for (int side = 0; side < 2; side++) {
            int column = left + 4 * x + 32 * side;
#if WHOLE
            if (dst_row < rows && column < columns)
                *(global DST4 *)(dst + dst_row * columns + column) = sums[row][side];
#else
            DST four[4] = {sums[row][side].x, sums[row][side].y, sums[row][side].z, sums[row][side].w};
#pragma unroll
            for (int k = 0; k < 4; k++)
                if (dst_row < rows && column + k < columns)
                    dst[dst_row * columns + column + k] = four[k];
#endif
        }
    }
}
