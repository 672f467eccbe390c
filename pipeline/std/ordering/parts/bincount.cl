// Counts of the values from 0 to length - 1. The tables, or dst, start as zeros.

#define IS_COUNTED(value) ((ulong)(value) < (ulong)length)

#if FEW_THREADS

__attribute__((reqd_work_group_size(1, 1, 1)))
kernel void bincount_tables(global const SRC *restrict src, global const WEIGHT *restrict weights,
                            global DST *restrict tables, int size, int span, int length)
{
    int table = get_global_id(0), first = table * span, stop = first + min(span, size - first);
    tables += table * length;
    for (int at = first; at < stop; at++)
        if (IS_COUNTED(src[at]))
            tables[src[at]] += WEIGHTED ? (DST)weights[at] : 1;
}

kernel void bincount_merge(global const DST *restrict tables, global DST *restrict dst, int count, int length)
{
    int bin = get_global_id(0);
    DST total = 0;
    for (int table = 0; table < count; table++)
        total += tables[table * length + bin];
    dst[bin] = total;
}

#else

// The first bins are counted in local memory. They hold the background of labels, for which all would contend.
__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void bincount_groups(global const SRC *restrict src, global uint *restrict dst, int size, int length)
{
    local uint counts[LOCAL_BINS];
    int item = get_local_id(0), near = min(length, LOCAL_BINS), first = get_group_id(0) * (ITEMS * EACH);
    for (int bin = item; bin < near; bin += ITEMS)
        counts[bin] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int round = 0; round < EACH && first + round * ITEMS < size; round += 8) {
        SRC own[8];
#pragma unroll
        for (int k = 0; k < 8; k++)
            own[k] = src[min(first + (round + k) * ITEMS + item, size - 1)];
#pragma unroll
        for (int k = 0; k < 8; k++)
            if (first + (round + k) * ITEMS + item < size && IS_COUNTED(own[k])) {
                if ((int)own[k] < near)
                    atomic_inc(&counts[own[k]]);
                else
                    atomic_inc(&dst[own[k]]);
            }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int bin = item; bin < near; bin += ITEMS)
        if (counts[bin])
            atomic_add(&dst[bin], counts[bin]);
}

#endif
