// `shape` is dst's, and `strides` are the distances in src along each of dst's axes.

#define TILE 32
#define ROWS (ITEMS / TILE)

// For a last axis that stays last, so that reads and writes both run along lines.
kernel void transpose_lines(global const SRC *restrict src, global SRC *restrict dst, int4 shape, int4 strides)
{
    uint item = get_global_id(0), line = item / shape.s2, z = line / shape.s1;
    if (z < shape.s0)
        dst[item] = src[z * strides.s0 + (line - z * shape.s1) * strides.s1 + (item - line * shape.s2) * strides.s2];
}

// A tile is read along src's lines and written along dst's. src's last axis becomes dst's axis `moved`, 0 or 1.
__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void transpose_tiles(global const SRC *restrict src, global SRC *restrict dst, int4 shape, int4 strides,
                            int moved)
{
    local SRC tile[TILE][TILE + 1]; // the spare column spreads a column over all memory banks
    int width = shape.s2, height = moved ? shape.s1 : shape.s0, plane = shape.s1 * shape.s2;
    uint across = (width + TILE - 1) / TILE, down = (height + TILE - 1) / TILE;
    uint group = get_group_id(0), band = group / across, layer = band / down;
    int left = (group - band * across) * TILE, top = (band - layer * down) * TILE;
    int column = get_local_id(0) % TILE, first_row = get_local_id(0) / TILE;
    src += layer * (moved ? strides.s0 : strides.s1);
    dst += layer * (moved ? plane : width);

#pragma unroll
    for (int k = 0; k < TILE; k += ROWS)
        if (left + first_row + k < width && top + column < height)
            tile[first_row + k][column] = src[(left + first_row + k) * strides.s2 + top + column];
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
    for (int k = 0; k < TILE; k += ROWS)
        if (top + first_row + k < height && left + column < width)
            dst[(top + first_row + k) * (moved ? width : plane) + left + column] = tile[column][first_row + k];
}
