// Otsu's threshold of a histogram: the centre of the bin after which a cut best separates the two classes.

// A power of two changes no rounding, and keeps the squares of huge and tiny values in range.
real scale_of(global const real *edges, int bins)
{
    int most = sizeof(real) == 4 ? 120 : 1000;
    return ldexp((real)1, -clamp(ilogb(fmax(fabs(edges[0]), fabs(edges[bins]))), -most, most));
}

real centre_of(global const real *edges, int bin, real scale)
{
    return (edges[bin] * scale + edges[bin + 1] * scale) * 0.5f;
}

// Running sums over the bins: upwards in the first row, and downwards in the second.
kernel void otsu_sums(global const COUNT *restrict counts, global const real *restrict edges,
                      global float *restrict sizes, global real *restrict moments, int bins)
{
    int row = get_global_id(0);
    real scale = scale_of(edges, bins), moment = 0;
    float size = 0;
#pragma unroll 8
    for (int step = 0; step < bins; step++) {
        int bin = row ? bins - 1 - step : step;
        float count = counts[bin];
        sizes[row * bins + bin] = size += count;
        moments[row * bins + bin] = moment += count * centre_of(edges, bin, scale);
    }
}

__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void otsu_bins(global const float *sizes, global const real *moments, global const real *edges,
                      global const SRC *most, global real *dst, int bins)
{
    local wide variances[ITEMS];
    local int cuts[ITEMS];
    int item = get_local_id(0), stretch = (bins + ITEMS - 1) / ITEMS;
    int start = item * stretch, stop = min(bins - 1, start + stretch);
    real best = -1;
    int cut = -1;
    for (int bin = start; bin < stop; bin++) {
        float below = sizes[bin], above = sizes[bins + bin + 1];
        // In `wide`, since a device may divide floats inexactly. By integers, or its compiler narrows it again.
        real gap = (real)((wide)moments[bin] / (long)below) - (real)((wide)moments[bins + bin + 1] / (long)above);
        real variance = below * above * (gap * gap);
        if (below > 0 && above > 0 && variance > best) {
            best = variance;
            cut = bin;
        }
    }
    cut = best_cut(variances, cuts, best, cut);
    // Constant data has no cut, and none of it may be above the threshold.
    if (item == 0) {
        real scale = scale_of(edges, bins);
        dst[0] = cut < 0 ? (real)most[0] : ldexp(centre_of(edges, max(cut, 0), scale), -ilogb(scale));
    }
}
