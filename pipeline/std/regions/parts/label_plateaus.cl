// A plateau's root is its first element, so its label is the number of roots up to there. The zeros are in the sink.

kernel void seed_plateaus(global const SRC *restrict src, global int *restrict parents, int4 grid)
{
    int own = own_index(grid);
    parents[own] = first_parent(src, own, src[own] == 0);
}

kernel void mark_roots(global const int *restrict parents, global int *restrict dst, int4 grid)
{
    int own = own_index(grid);
    dst[own] = parents[own] == own;
}

kernel void number_plateaus(volatile global int *parents, global const int *restrict ranks, global int *restrict dst,
                            global int *restrict count, int4 grid)
{
    int own = own_index(grid), root = find_root(parents, own);
    dst[own] = root == SINK ? 0 : ranks[root];
    if (own == 0)
        count[0] = ranks[grid.x * grid.y * grid.z - 1];
}
