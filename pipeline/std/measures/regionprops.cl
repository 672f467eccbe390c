// In place of a centroid, a tile gives the exact sum of the coordinates.
#ifdef OF_A_TILE
typedef long centre;
#else
typedef wide centre;
#endif

// A row of the table.
typedef struct {
    long label, area;
    centre centroid_0, centroid_1;
#if NDIM == 3
    centre centroid_2;
#endif
    long bbox_0, bbox_1, bbox_2, bbox_3;
#if NDIM == 3
    long bbox_4, bbox_5;
#endif
#ifdef INTENSITY
    wide intensity_mean, intensity_min, intensity_max, intensity_std;
#endif
} Region;

#ifdef INTENSITY
#define WITH_INTENSITY(...) __VA_ARGS__
#else
#define WITH_INTENSITY(...)
#endif

void clear(global uint *words, int bytes)
{
    for (int word = 0; word < bytes / 4; word++)
        words[word] = 0;
}

kernel void start_tallies(global Tally *restrict tallies, global const int *restrict found, global int *restrict count,
                          int rows)
{
    int row = get_global_id(0);
    if (row == 0)
        count[0] = min(found[LEVELS], rows);
    if (row >= rows)
        return;
    clear((global uint *)(tallies + row), sizeof(Tally));
    for (int axis = 0; axis < NDIM; axis++)
        tallies[row].low[axis] = UINT_MAX;
    WITH_INTENSITY(tallies[row].darkest = tallies[row].brightest = -1;)
}

kernel void tally_shapes(global const SRC *restrict src, WITH_INTENSITY(global const INTENSITY *restrict intensity, )
                         global const uint *restrict words, global const uint *restrict ranks, global Tally *tallies,
                         int4 grid, int room, int rows)
{
    Strip strip = own_strip(grid);
    uint current = 0;
    int start = 0, darkest = 0, brightest = 0;
    for (int y = strip.top; y <= strip.bottom; y++) {
        uint label = strip_label(src, strip, grid, y);
        if (label != current) {
            int row = current ? rank_of(words, ranks, room, current) : rows;
            if (row < rows) {
                tally_run(tallies + row, current, strip, start, y);
                WITH_INTENSITY(tally_extreme(&tallies[row].darkest, intensity, darkest, true);)
                WITH_INTENSITY(tally_extreme(&tallies[row].brightest, intensity, brightest, false);)
            }
            current = label;
            start = y;
            darkest = brightest = label ? strip_index(strip, grid, y) : 0;
        }
#ifdef INTENSITY
        else if (label) {
            int index = strip_index(strip, grid, y);
            darkest = is_darker(intensity, index, darkest) ? index : darkest;
            brightest = is_darker(intensity, brightest, index) ? index : brightest;
        }
#endif
    }
}

#ifdef INTENSITY

// One launch adds up the intensities, and a second their squared deviations from the mean.
kernel void tally_intensities(global const SRC *restrict src, global const INTENSITY *restrict intensity,
                              global const uint *restrict words, global const uint *restrict ranks,
                              global Tally *tallies, int4 grid, int room, int rows, int of_deviations)
{
    Strip strip = own_strip(grid);
    uint current = 0;
    int row = rows;
    wide scale = 0, lowest = 0, mean = 0, sum = 0;
    for (int y = strip.top; y <= strip.bottom; y++) {
        uint label = strip_label(src, strip, grid, y);
        if (label != current) {
            if (sum > 0)
                add_fraction(tallies[row].sums[of_deviations], sum);
            current = label;
            row = label ? rank_of(words, ranks, room, label) : rows;
            scale = sum = 0;
            if (row < rows) {
                Span span = span_of(tallies + row, intensity);
                scale = span.scale;
                lowest = span.floor;
                mean = of_deviations ? fraction_in(tallies[row].sums[0]) / tallies[row].area : 0;
            }
        }
        if (scale > 0) {
            wide deviation = (intensity[strip_index(strip, grid, y)] * scale - lowest) - mean;
            sum += of_deviations ? deviation * deviation : deviation;
        }
    }
}

void write_intensities(global Region *region, global const Tally *tally, global const INTENSITY *intensity)
{
    Span span = span_of(tally, intensity);
    wide area = tally->area;
    region->intensity_min = isnan(span.most) ? span.most : span.least;
    region->intensity_max = span.most;
    if (span.scale > 0) {
        region->intensity_mean = (span.floor * area + fraction_in(tally->sums[0])) / area / span.scale;
        region->intensity_std = sqrt(fraction_in(tally->sums[1]) / area) / span.scale;
    } else {
        region->intensity_mean = span.least == span.most ? span.least : span.least + span.most;
        region->intensity_std = isfinite(region->intensity_mean) ? 0 : NAN;
    }
}

#endif

centre centroid(global const Tally *tally, int axis)
{
    centre sum = upsample(tally->places[axis][1], tally->places[axis][0]);
#ifdef OF_A_TILE
    return sum;
#else
    return sum / tally->area;
#endif
}

kernel void write_table(global const Tally *restrict tallies, global const int *restrict count,
                        WITH_INTENSITY(global const INTENSITY *restrict intensity, ) global Region *restrict dst)
{
    int row = get_global_id(0);
    clear((global uint *)(dst + row), sizeof(Region));
    if (row >= count[0])
        return;
    global const Tally *tally = tallies + row;
    global Region *region = dst + row;
    region->label = tally->label;
    region->area = tally->area;
    region->centroid_0 = centroid(tally, 0);
    region->centroid_1 = centroid(tally, 1);
    region->bbox_0 = tally->low[0];
    region->bbox_1 = tally->low[1];
#if NDIM == 3
    region->centroid_2 = centroid(tally, 2);
    region->bbox_2 = tally->low[2];
    region->bbox_3 = tally->high[0];
    region->bbox_4 = tally->high[1];
    region->bbox_5 = tally->high[2];
#else
    region->bbox_2 = tally->high[0];
    region->bbox_3 = tally->high[1];
#endif
    WITH_INTENSITY(write_intensities(region, tally, intensity);)
}
