// The way back from each element to its marker. Within a plateau of one level it leads to the nearest shore: a marker,
// or an element with a lower neighbour. A lake is a plateau's part whose ground lies below the level.

#define UNREACHED 0x80000000u
#define NO_OUTLET INT_MAX

// In `links`, bit `axis` says that the element before is on the same plateau. With DRY more, that neither is in a lake.
enum { DRY = 3 };

kernel void find_shores(global const height *restrict heights, global const height *restrict levels,
                        global const uchar *restrict roles, global uint *restrict distances,
                        global uchar *restrict links, int4 grid, int connectivity)
{
    int own = own_index(grid), linked = 0;
    bool is_shore = roles[own] != FREE;
    if (roles[own] != MASKED) {
        height level = levels[own];
        for (int step = first_step(grid); step < end_of_steps(grid, connectivity); step++) {
            int other = neighbour(grid, step);
            if (other < 0 || roles[other] == MASKED)
                continue;
            is_shore |= levels[other] < level;
            if (step <= STEP_LEFT && step % 2 == 0 && levels[other] == level)
                linked |= (heights[own] == level && heights[other] == level ? 1 | 1 << DRY : 1) << (2 - step / 2);
        }
    }
    distances[own] = is_shore ? 0 : UNREACHED;
    links[own] = linked;
}

// Whether the distance at `to` fell.
bool relax(global uint *distances, int from, int to)
{
    uint distance = distances[from] + 1;
    if (distance >= distances[to])
        return false;
    distances[to] = distance;
    return true;
}

// A work-item goes along its line and back. It reads no other line, so the outcome does not depend on timing.
kernel void sweep(global const uchar *restrict links, global uint *restrict distances, volatile global int *swept,
                  int4 grid, int axis, int crosses_lakes, int turn)
{
    GridLine line = own_line(grid, axis);
    int start = line_start(line, line.length), link = 1 << (crosses_lakes ? axis : axis + DRY);
    int first = line.length, last = 0;
    bool has_changed = false;
    for (int place = 1; place < line.length; place++) {
        int at = start + place * line.stride;
        if (links[at] & link) {
            has_changed |= relax(distances, at - line.stride, at);
            first = min(first, place);
            last = place;
        }
    }
    for (int place = last; place >= first; place--) {
        int at = start + place * line.stride;
        if (links[at] & link)
            has_changed |= relax(distances, at, at - line.stride);
    }
    if (has_changed && PEEK(swept) <= turn)
        atomic_max(swept, turn + 1);
}

kernel void point_back(global const height *restrict levels, global const uint *restrict distances,
                       global const int *restrict pools, global uchar *restrict roles, global int *restrict parents,
                       global int *restrict outlets, int4 grid, int connectivity)
{
    int own = own_index(grid), earliest = own;
    if (roles[own] == FREE) {
        height level = levels[own];
        uint distance = distances[own];
        for (int step = first_step(grid); step < end_of_steps(grid, connectivity); step++) {
            int other = neighbour(grid, step);
            if (other < 0 || pools[other] == NO_POOL)
                continue;
            if (levels[other] < level || (levels[other] == level && distances[other] < distance)) {
                earliest = other;
                level = levels[other];
                distance = distances[other];
            }
        }
        if (earliest == own)
            roles[own] = STRANDED;
    }
    parents[own] = earliest;
    outlets[own] = NO_OUTLET;
}

// Stranded elements that touch have one level. Each such set follows its first neighbour of that level.
kernel void join_stranded(global const uchar *restrict roles, volatile global int *parents, int4 grid, int connectivity)
{
    int own = own_index(grid), x = get_global_id(0);
    if (roles[own] != STRANDED)
        return;
    bool continues = x > 0 && roles[own - 1] == STRANDED;
    for (int step = first_step(grid); step < end_of_steps(grid, connectivity); step += 2) {
        int other = neighbour(grid, step);
        if (other < 0 || roles[other] != STRANDED)
            continue;
        // Two runs that lie side by side are joined once, where they first meet.
        if (step == STEP_LEFT || !continues || x + STEPS[step][0] == 0 || roles[other - 1] != STRANDED)
            unite(parents, own, other);
    }
}

kernel void find_outlets(global const height *restrict levels, global const uchar *restrict roles,
                         volatile global int *parents, volatile global int *outlets, int4 grid, int connectivity)
{
    int own = own_index(grid), outlet = NO_OUTLET;
    if (roles[own] != STRANDED)
        return;
    for (int step = first_step(grid); step < end_of_steps(grid, connectivity); step++) {
        int other = neighbour(grid, step);
        if (other >= 0 && roles[other] == FREE && levels[other] == levels[own])
            outlet = min(outlet, other);
    }
    if (outlet == NO_OUTLET)
        return;
    int root = find_root(parents, own);
    if (outlet < PEEK(outlets + root))
        atomic_min(outlets + root, outlet);
}

kernel void attach_stranded(global const int *restrict outlets, global int *restrict parents, int4 grid)
{
    int own = own_index(grid);
    if (outlets[own] != NO_OUTLET)
        parents[own] = outlets[own];
}
