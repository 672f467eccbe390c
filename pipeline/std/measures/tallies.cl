// What is added up for each object. All of it is in integers, so the order of the atomics makes no difference.
// A work-item first combines each run of its strip.

typedef struct {
    uint label, area;
    uint low[NDIM], high[NDIM];  // of the box; `high` is one past it
    uint places[NDIM][2];        // the sum of the coordinates, low word first
#ifdef INTENSITY
    int darkest, brightest;      // indices, since not every device has atomics as wide as an intensity
    uint sums[2][3];             // of the intensities and of their squared deviations, with 64 bits after the point
#endif
} Tally;

typedef volatile global Tally *SharedTally;

void add_with_carry(volatile global uint *sum, int words, ulong amount)
{
    for (int word = 0; word < words && amount; word++) {
        uint part = (uint)amount;
        amount >>= 32;
        if (part)
            amount += atomic_add(sum + word, part) + part < part;
    }
}

// A run lies from `low` up to `high` along the axis, and its coordinates add up to `sum`.
void tally_axis(SharedTally tally, int axis, uint low, uint high, ulong sum)
{
    if (low < PEEK(tally->low + axis))
        atomic_min(tally->low + axis, low);
    if (high > PEEK(tally->high + axis))
        atomic_max(tally->high + axis, high);
    add_with_carry(tally->places[axis], 2, sum);
}

void tally_run(SharedTally tally, uint label, Strip strip, uint top, uint bottom)
{
    ulong length = bottom - top;
    if (atomic_add(&tally->area, (uint)length) == 0)
        tally->label = label;
#if NDIM == 3
    tally_axis(tally, 0, strip.z, strip.z + 1, length * strip.z);
#endif
    tally_axis(tally, NDIM - 2, top, bottom, length * (top + bottom - 1) / 2);
    tally_axis(tally, NDIM - 1, strip.x, strip.x + 1, length * strip.x);
}

#ifdef INTENSITY

// Whether element a comes before element b. NaN comes last, and equal values go by their index.
bool is_darker(global const INTENSITY *intensity, int a, int b)
{
    INTENSITY x = intensity[a], y = intensity[b];
    return x == y || (IS_NAN(x) && IS_NAN(y)) ? a < b : x < y || IS_NAN(y);
}

// Each retry meets a more extreme element.
void tally_extreme(volatile global int *extreme, global const INTENSITY *intensity, int index, bool is_dark)
{
    int seen = PEEK(extreme);
    while (seen < 0 || is_darker(intensity, is_dark ? index : seen, is_dark ? seen : index)) {
        int found = atomic_cmpxchg(extreme, seen, index);
        seen = found == seen ? index : found;
    }
}

// An object's intensities are added up as value * scale - floor, which is about 0 to 1. The scale is a power of two,
// so that integers stay exact. It is 0 if they are all equal, or not all finite.
typedef struct {
    wide least, most, scale, floor;
} Span;

Span span_of(global const Tally *tally, global const INTENSITY *intensity)
{
    Span span = {intensity[tally->darkest], intensity[tally->brightest], 0, 0};
    if (isfinite(span.least) && isfinite(span.most) && span.least < span.most) {
        int limit = sizeof(wide) == 8 ? 1020 : 124;  // of a scale that is a normal number
        span.scale = ldexp((wide)1, -clamp(ilogb(span.most / 2 - span.least / 2), -limit, limit) - 2);
        span.floor = span.least * span.scale;
    }
    return span;
}

void add_fraction(volatile global uint *sum, wide amount)
{
    uint whole = (uint)amount;
    add_with_carry(sum, 3, (ulong)((amount - whole) * 0x1p64f));
    add_with_carry(sum + 2, 1, whole);
}

wide fraction_in(global const uint *sum)
{
    return sum[2] + (wide)upsample(sum[1], sum[0]) * 0x1p-64f;
}

#endif
