kernel void count_areas(global const SRC *restrict src, global const uint *restrict words,
                        global const uint *restrict ranks, volatile global int *areas, int4 grid, int room)
{
    Strip strip = own_strip(grid);
    uint current = 0;
    int start = 0;
    for (int y = strip.top; y <= strip.bottom; y++) {
        uint label = strip_label(src, strip, grid, y);
        if (label == current)
            continue;
        if (current)
            atomic_add(areas + rank_of(words, ranks, room, current), y - start);
        current = label;
        start = y;
    }
}

// Each label's area gives way to its new number, or to 0.
__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void number_kept(global int *restrict numbers, global const int *restrict found, global int *restrict count,
                        int least, int most)
{
    local int sums[ITEMS];
    int2 share = own_share(found[LEVELS]);
    int own = 0;
    for (int at = share.x; at < share.y; at++)
        own += numbers[at] >= least && numbers[at] <= most;
    int kept = sum_before(sums, own);
    for (int at = share.x; at < share.y; at++)
        numbers[at] = numbers[at] >= least && numbers[at] <= most ? ++kept : 0;
    if (get_local_id(0) == ITEMS - 1)
        count[0] = kept;
}

kernel void renumber(global const SRC *restrict src, global const uint *restrict words,
                     global const uint *restrict ranks, global const int *restrict numbers, global SRC *restrict dst,
                     int room)
{
    uint label = label_at(src, get_global_id(0));
    dst[get_global_id(0)] = label ? numbers[rank_of(words, ranks, room, label)] : 0;
}

kernel void list_labels(global const SRC *restrict src, global const uint *restrict words,
                        global const uint *restrict ranks, global const int *restrict found,
                        volatile global uint *labels, global int *restrict count, int room)
{
    int at = get_global_id(0);
    uint label = label_at(src, at);
    if (at == 0)
        count[0] = found[LEVELS];
    if (label && (at == 0 || src[at - 1] != src[at]))
        POKE(labels + rank_of(words, ranks, room, label), label);
}
