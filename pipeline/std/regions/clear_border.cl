// Objects on the border drain into the sink. All the zeros count as one object, as in scikit-image.

kernel void seed_objects(global const SRC *restrict src, global int *restrict parents,
                         volatile global int *clears_zeros, int4 grid,
#ifdef MASK
                         global const MASK *restrict mask)
{
    bool is_border = mask[own_index(grid)] == 0;
#else
                         int layers)
{
    bool is_border = is_near_edge(grid, layers);
#endif
    int own = own_index(grid);
    parents[own] = first_parent(src, own, is_border || src[own] == 0);
    if (is_border && src[own] == 0 && !PEEK(clears_zeros))
        atomic_or(clears_zeros, 1);
}

kernel void clear_objects(global const SRC *restrict src, volatile global int *parents,
                          global const int *restrict clears_zeros, global SRC *restrict dst, int4 grid, SRC bgval)
{
    int own = own_index(grid);
    bool is_cleared = src[own] == 0 ? clears_zeros[0] : find_root(parents, own) == SINK;
    dst[own] = is_cleared ? bgval : src[own];
}
