#define ELEMENTS_AN_ITEM 128
#define LOCAL_LEVELS 4096

// A work-group counts its share in local memory where the levels fit.
__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void otsu_count(global const SRC *restrict src, global const SRC *restrict least,
                       global const SRC *restrict most, global uint *counts, int size, int room)
{
    local uint tally[LOCAL_LEVELS];
    ulong span = (ulong)most[0] - (ulong)least[0];
    int item = get_local_id(0), levels = span < (ulong)room ? span + 1 : 0;
    int local_levels = levels <= LOCAL_LEVELS ? levels : 0;
    for (int level = item; level < local_levels; level += ITEMS)
        tally[level] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    int start = get_group_id(0) * ITEMS * ELEMENTS_AN_ITEM;
    int stop = levels ? min(size, start + ITEMS * ELEMENTS_AN_ITEM) : 0;
    for (int at = start + item; at < stop; at += ITEMS) {
        int level = (ulong)src[at] - (ulong)least[0];
        if (local_levels)
            atomic_inc(tally + level);
        else
            atomic_inc(counts + level);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int level = item; level < local_levels; level += ITEMS)
        if (tally[level])
            atomic_add(counts + level, tally[level]);
}
