// dst[rows, columns] = src[rows, depth] times other[depth, columns], for each of a stack.
// SLAB is how much of the depth is in local memory at a time.

#define SIDE 16  // work-items along each side of a tile
#define TILE 128 // outputs along each side of a tile, so that a work-item keeps 8 by 8 in registers
#define LOADS (TILE * SLAB / ITEMS)

#define DST4 JOIN(DST, 4)

// A work-group makes a tile. Each work-item has four blocks of 4 by 4, one in each quarter of it.
__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void matmul_tiles(global const SRC *restrict src, global const OTHER *restrict other, global DST *restrict dst,
                         int rows, int columns, int depth, int src_step, int other_step)
{
    local DST4 src_slab[SLAB][TILE / 4 + 1], other_slab[SLAB][TILE / 4];
    uint across = (columns + TILE - 1) / TILE, down = (rows + TILE - 1) / TILE;
    uint group = get_group_id(0), band = group / across, layer = band / down;
    int left = (group - band * across) * TILE, top = (band - layer * down) * TILE;
    int item = get_local_id(0), x = item % SIDE, y = item / SIDE;
    src += layer * src_step;
    other += layer * other_step;
    dst += layer * rows * columns;

    DST4 sums[8][2];
#pragma unroll
    for (int row = 0; row < 8; row++)
        sums[row][0] = sums[row][1] = 0;
    for (int start = 0; start < depth; start += SLAB) {
#pragma unroll
        for (int load = 0; load < LOADS; load++) {
            int row = item / SLAB + load * (ITEMS / SLAB), k = item % SLAB;
            ((local DST *)src_slab[k])[row] =
                top + row < rows && start + k < depth ? src[(top + row) * depth + start + k] : 0;
            int column = item % TILE;
            k = item / TILE + load * (ITEMS / TILE);
            ((local DST *)other_slab[k])[column] =
                left + column < columns && start + k < depth ? other[(start + k) * columns + left + column] : 0;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 4
        for (int k = 0; k < SLAB; k++) {
            DST4 upper = src_slab[k][y], lower = src_slab[k][y + SIDE];
            DST4 near = other_slab[k][x], far = other_slab[k][x + SIDE];
            DST factors[8] = {upper.x, upper.y, upper.z, upper.w, lower.x, lower.y, lower.z, lower.w};
#pragma unroll
            for (int row = 0; row < 8; row++) {
                sums[row][0] += factors[row] * near;
                sums[row][1] += factors[row] * far;
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
#pragma unroll
    for (int row = 0; row < 8; row++) {
        int down_tile = top + row / 4 * (TILE / 2) + 4 * y + row % 4;
#pragma unroll
        for (int side = 0; side < 2; side++) {
            int column = left + side * (TILE / 2) + 4 * x;
            DST four[4] = {sums[row][side].x, sums[row][side].y, sums[row][side].z, sums[row][side].w};
#pragma unroll
            for (int k = 0; k < 4; k++)
                if (down_tile < rows && column + k < columns)
                    dst[down_tile * columns + column + k] = four[k];
        }
    }
}

// For a result too thin to fill tiles, or a device whose groups are too small for them.
// `lanes` neighbouring work-items, a power of two, share each sum.
__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void matmul_thin(global const SRC *restrict src, global const OTHER *restrict other, global DST *restrict dst,
                        int size, int rows, int columns, int depth, int src_step, int other_step, int lanes)
{
    local DST shares[ITEMS];
    int item = get_local_id(0), lane = item % lanes;
    int output = get_group_id(0) * (ITEMS / lanes) + item / lanes;
    DST sum = 0;
    if (output < size) {
        int line = output / columns, layer = line / rows;
        src += layer * src_step + line % rows * depth;
        other += layer * other_step + output % columns;
        for (int k = lane; k < depth; k += lanes)
            sum += (DST)src[k] * (DST)other[k * columns];
    }
    shares[item] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane == 0 && output < size) {
        for (int next = 1; next < lanes; next++)
            sum += shares[item + next];
        dst[output] = sum;
    }
}
