// A histogram of equal bins.

#pragma OPENCL FP_CONTRACT OFF

#define ELEMENTS_AN_ITEM 128
#define LOCAL_BINS 4096

// Rounds as numpy.linspace does, so that a value on an edge falls in the same bin.
kernel void histogram_edges(global const SRC *least, global const SRC *most, global real *edges, int bins, int measured,
                            wide low, wide high)
{
    int bin = get_global_id(0);
    if (bin > bins)
        return;
    if (measured) {
        real widening = least[0] == most[0] ? 0.5f : 0;
        real first = (real)least[0] - widening, last = (real)most[0] + widening;
        real step = (wide)(last - first) / bins;
        edges[bin] = bin == bins ? last : bin * step + first;
    } else {
        wide widening = low == high ? 0.5f : 0;
        wide first = low - widening, last = high + widening;
        edges[bin] = bin == bins ? last : bin * ((last - first) / bins) + first;
    }
}

// A work-group counts its share in local memory where the bins fit.
__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void histogram_count(global const SRC *restrict src, global const real *restrict edges, global uint *counts,
                            int size, int bins)
{
    local uint tally[LOCAL_BINS];
    int item = get_local_id(0);
    int local_bins = bins <= LOCAL_BINS ? bins : 0;
    for (int bin = item; bin < local_bins; bin += ITEMS)
        tally[bin] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    real first = edges[0], last = edges[bins], scale = bins / (last - first);
    int start = get_group_id(0) * ITEMS * ELEMENTS_AN_ITEM;
    int stop = min(size, start + ITEMS * ELEMENTS_AN_ITEM);
    for (int at = start + item; at < stop; at += ITEMS) {
        real value = src[at];
        if (!(value >= first && value <= last))
            continue;
        int bin = clamp(convert_int_sat((value - first) * scale), 0, bins - 1);
        while (value < edges[bin])
            bin--;
        while (bin < bins - 1 && value >= edges[bin + 1])
            bin++;
        if (local_bins)
            atomic_inc(tally + bin);
        else
            atomic_inc(counts + bin);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int bin = item; bin < local_bins; bin += ITEMS)
        if (tally[bin])
            atomic_add(counts + bin, tally[bin]);
}
