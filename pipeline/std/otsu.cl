#define ITEMS 64

#ifdef cl_khr_fp64
typedef double wide;
#else
typedef float wide;
#endif

// Finds the first bin after which a cut gives the greatest variance between the two classes.
// Each work-item takes a stretch of bins.
__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void otsu_threshold(global const long *counts, global const real *edges, global const SRC *src, global real *dst,
                           int bins, int whole)
{
    local long sizes[ITEMS], moments[ITEMS];
    local wide variances[ITEMS];
    local int cuts[ITEMS];
    int item = get_local_id(0), stretch = (bins + ITEMS - 1) / ITEMS;
    int start = item * stretch, stop = min(bins, start + stretch);

    long size = 0, moment = 0;
    for (int bin = start; bin < stop; bin++) {
        size += counts[bin];
        moment += counts[bin] * bin;
    }
    sizes[item] = size;
    moments[item] = moment;
    barrier(CLK_LOCAL_MEM_FENCE);

    long all_size = 0, all_moment = 0;
    for (int other = 0; other < ITEMS; other++) {
        size = other == item ? all_size : size;
        moment = other == item ? all_moment : moment;
        all_size += sizes[other];
        all_moment += moments[other];
    }
    wide best = -1;
    int cut = 0;
    for (int bin = start; bin < stop; bin++) {
        if (counts[bin] == 0)
            continue;
        size += counts[bin];
        moment += counts[bin] * bin;
        long above = all_size - size;
        wide gap = above ? (wide)moment / size - (wide)(all_moment - moment) / above : 0;
        wide variance = (wide)size * above * gap * gap;
        if (variance > best) {
            best = variance;
            cut = bin;
        }
    }
    variances[item] = best;
    cuts[item] = cut;
    barrier(CLK_LOCAL_MEM_FENCE);

    if (item == 0) {
        for (int other = 1; other < ITEMS; other++)
            if (variances[other] > best) {
                best = variances[other];
                cut = cuts[other];
            }
        if (best == 0)
            dst[0] = src[0]; // the data is constant, and none of it may be above the threshold
        else
            dst[0] = whole ? edges[cut] : (edges[cut] + edges[cut + 1]) / 2;
    }
}
