// Levels, by Boruvka's rounds. A pool starts as the elements that run downhill to one minimum, and those that run to a
// marker are the sink. In each round, every pool fills up to its lowest exit and joins what lies beyond it.

// In `pools`, for an element outside the mask.
enum { NO_POOL = -3 };
enum { NO_EXIT = -1 };

bool is_lower(global const height *heights, int a, int b)
{
    return heights[a] < heights[b] || (heights[a] == heights[b] && a < b);
}

kernel void descend(global const height *restrict heights, global const uchar *restrict roles,
                    global int *restrict parents, global int *restrict pools, global height *restrict levels,
                    global int *restrict exits, int4 grid, int connectivity)
{
    int own = own_index(grid), lowest = own;
    uchar role = roles[own];
    if (role == FREE) {
        for (int step = first_step(grid); step < end_of_steps(grid, connectivity); step++) {
            int other = neighbour(grid, step);
            if (other >= 0 && roles[other] != MASKED && is_lower(heights, other, lowest))
                lowest = other;
        }
    }
    parents[own] = role == FREE ? lowest : SINK;
    pools[own] = role == FREE ? own : role == MARKER ? SINK : NO_POOL;
    levels[own] = heights[own];
    exits[own] = NO_EXIT;
}

// `pools` holds still while `spill` changes the forest.
kernel void gather_pools(volatile global int *parents, global int *restrict pools, global int *restrict exits,
                         int4 grid)
{
    int own = own_index(grid);
    if (pools[own] < 0)
        return;
    int root = find_root(parents, own);
    pools[own] = root;
    if (root == own)
        exits[own] = NO_EXIT;
}

// A pool's exit is the higher element of the lowest pair that has one element in it.
kernel void find_exits(global const height *restrict heights, global const int *restrict pools,
                       volatile global int *exits, int4 grid, int connectivity)
{
    int own = own_index(grid), pool = pools[own], beyond = NO_EXIT;
    if (pool < 0)
        return;
    for (int step = first_step(grid); step < end_of_steps(grid, connectivity); step++) {
        int other = neighbour(grid, step);
        if (other >= 0 && pools[other] != pool && pools[other] != NO_POOL
            && (beyond == NO_EXIT || is_lower(heights, other, beyond)))
            beyond = other;
    }
    if (beyond == NO_EXIT)
        return;
    int pass = is_lower(heights, own, beyond) ? beyond : own;
    // Each retry meets a lower exit.
    for (int seen = PEEK(exits + pool); seen == NO_EXIT || is_lower(heights, pass, seen);) {
        int found = atomic_cmpxchg(exits + pool, seen, pass);
        seen = found == seen ? pass : found;
    }
}

// The lowest neighbour of an exit that lies in another pool.
int element_beyond(global const height *heights, global const int *pools, int4 grid, int connectivity, int pass)
{
    int x = pass % grid.x, y = pass / grid.x % grid.y, z = pass / grid.x / grid.y, beyond = NO_EXIT;
    for (int step = first_step(grid); step < end_of_steps(grid, connectivity); step++) {
        int other = neighbour_of(grid, x, y, z, step);
        if (other >= 0 && pools[other] != pools[pass] && pools[other] != NO_POOL
            && (beyond == NO_EXIT || is_lower(heights, other, beyond)))
            beyond = other;
    }
    return beyond;
}

kernel void spill(global const height *restrict heights, global const int *restrict pools,
                  global const int *restrict exits, volatile global int *parents, global height *restrict levels,
                  volatile global int *spilled, int4 grid, int connectivity, int turn)
{
    int own = own_index(grid), pool = pools[own];
    int pass = pool < 0 ? NO_EXIT : exits[pool];
    if (pass == NO_EXIT)
        return;
    levels[own] = max(levels[own], heights[pass]);
    if (own != pool)
        return;
    unite(parents, pool, pools[pools[pass] == pool ? element_beyond(heights, pools, grid, connectivity, pass) : pass]);
    if (PEEK(spilled) <= turn)
        atomic_max(spilled, turn + 1);
}
