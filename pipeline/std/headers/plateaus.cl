// A plateau is a connected set of equal elements. A step seeds the forest, and drains the elements that it rules out.
// After `join_plateaus`, every plateau that holds such an element is in the sink.

bool continues_run(global const SRC *src, int own)
{
    return get_global_id(0) > 0 && src[own - 1] == src[own];
}

int first_parent(global const SRC *src, int own, bool is_drained)
{
    return is_drained ? DRAINED : own - continues_run(src, own);
}

kernel void join_plateaus(global const SRC *restrict src, volatile global int *parents, int4 grid, int connectivity)
{
    int own = own_index(grid);
    if (PEEK(parents + own) == DRAINED)
        return;
    SRC value = src[own];
    bool continues = continues_run(src, own);
    for (int step = first_step(grid); step < end_of_steps(grid, connectivity); step++) {
        // The run's element before this one has the same neighbour.
        bool is_shared = STEPS[step][0] <= 0 && abs(STEPS[step][1]) + abs(STEPS[step][2]) < connectivity;
        if (step == STEP_LEFT || (continues && is_shared))
            continue;
        if (!has_neighbour(grid, step))
            continue;
        int other = own + step_offset(grid, step);
        if (src[other] != value)
            continue;
        // Two runs that lie side by side are joined once, where they first meet.
        if (continues && step != STEP_RIGHT && (int)get_global_id(0) + STEPS[step][0] > 0 && src[other - 1] == value)
            continue;
        if (other < own || PEEK(parents + other) == DRAINED)
            unite(parents, own, other);
    }
}
