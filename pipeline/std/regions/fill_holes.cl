// A hole is a plateau of zeros that does not reach the border.

kernel void seed_holes(global const SRC *restrict src, global int *restrict parents, int4 grid)
{
    int own = own_index(grid);
    parents[own] = first_parent(src, own, src[own] != 0 || is_near_edge(grid, 1));
}

kernel void fill_holes(global const SRC *restrict src, volatile global int *parents, global bool *restrict dst,
                       int4 grid)
{
    int own = own_index(grid);
    dst[own] = src[own] != 0 || find_root(parents, own) != SINK;
}
