// Otsu's threshold of integers, where every value is a level of its own. A level is kept as its distance from the least.

ulong level_of(SRC value, SRC least)
{
    return (ulong)value - (ulong)least;
}

// How many elements there are (x), and the sums of the low (y) and high (z) halves of their levels. None can overflow.
typedef ulong4 Sums;

Sums sums_of(ulong level, ulong count)
{
    return (Sums)(count, count * (level & UINT_MAX), count * (level >> 32), 0);
}

wide mean_of(Sums sums, wide origin)
{
    return ((wide)sums.z * 0x1p32f + (wide)sums.y + (wide)sums.x * origin) / (wide)sums.x;
}

// Whether `src > threshold` still tells a value from the next greater one, once it is held as DST.
int separates(DST threshold, SRC value, SRC next)
{
#if FLOAT_BITS(DST)
    return (wide)value <= threshold && (next == value || threshold < (wide)next);
#else
    return (SRC)threshold == value && (threshold < 0) == (value < 0);
#endif
}

// An entry is a level with its count or, if `is_sorted`, one element. Each work-item takes a stretch of entries.
#define LEVEL(entry) (is_sorted ? level_of(sorted[entry], least[0]) : (ulong)(entry))
#define COUNT(entry) (is_sorted ? 1 : counts[entry])

__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void otsu_levels(global const TALLY *counts, global const SRC *sorted, global const SRC *least,
                        global const SRC *most, global DST *dst, global int *fits, int size, int is_sorted)
{
    local Sums shares[ITEMS];
    local wide variances[ITEMS];
    local int cuts[ITEMS];
    int entries = is_sorted ? size : level_of(most[0], least[0]) + 1;
    int item = get_local_id(0), stretch = (entries + ITEMS - 1) / ITEMS;
    int start = item * stretch, stop = min(entries, start + stretch);
    // The means are those of the values themselves, unless that would cost digits.
    wide origin = sizeof(wide) == 8 && fabs((wide)least[0]) < 0x1p32f ? least[0] : 0;

    Sums below = 0, total = 0;
    for (int entry = start; entry < stop; entry++)
        below += sums_of(LEVEL(entry), COUNT(entry));
    shares[item] = below;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int other = 0; other < ITEMS; other++) {
        if (other == item)
            below = total;
        total += shares[other];
    }

    wide best = -1;
    int cut = 0;
    for (int entry = start; entry < min(stop, entries - 1); entry++) {
        below += sums_of(LEVEL(entry), COUNT(entry));
        if (COUNT(entry) == 0 || LEVEL(entry) == LEVEL(entry + 1))
            continue;
        Sums above = total - below;
        wide gap = mean_of(below, origin) - mean_of(above, origin);
        if (sizeof(wide) == 4 && total.z)
            gap *= 0x1p-32f; // or its square could overflow
        wide variance = (float)below.x * (float)above.x * (gap * gap);
        if (variance > best) {
            best = variance;
            cut = entry;
        }
    }
    cut = best_cut(variances, cuts, best, cut);

    if (item == 0) {
        int next = min(cut + 1, entries - 1);
        while (COUNT(next) == 0)
            next++;
        SRC value = (ulong)least[0] + LEVEL(cut);
        dst[0] = value;
        fits[0] = separates(value, value, (ulong)least[0] + LEVEL(next));
    }
}
