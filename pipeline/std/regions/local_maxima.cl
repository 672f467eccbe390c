// A maximum is a plateau none of whose elements has a higher neighbour, or lies in the outermost `rim` layers.

kernel void seed_maxima(global const SRC *restrict src, global const SRC *restrict least, global int *restrict parents,
                        int4 grid, int connectivity, int rim)
{
    int own = own_index(grid);
    SRC value = src[own];
    // The least value is no maximum even where there is no other. It is often most of the array.
    bool is_drained = value == least[0] || IS_NAN(value) || is_near_edge(grid, rim);
    for (int step = first_step(grid); step < end_of_steps(grid, connectivity) && !is_drained; step++)
        is_drained = has_neighbour(grid, step) && src[own + step_offset(grid, step)] > value;
    parents[own] = first_parent(src, own, is_drained);
}

kernel void mark_maxima(volatile global int *parents, global bool *restrict dst, int4 grid)
{
    int own = own_index(grid);
    dst[own] = find_root(parents, own) != SINK;
}
