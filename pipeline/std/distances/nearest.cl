// Exact Euclidean distances. A pass along an axis gives each element the least cost[j] + (j - at)^2 of its line, where
// a cost is a squared distance. The best j never falls as `at` rises. So a few elements, the anchors, find theirs
// first, level by level, and every other element searches only between the choices of the two anchors around it.
// A line takes n log n steps at worst, with no stack and no barrier.
//
// The features are the zeros of src; with CARRIES_LABELS they are its labels, which travel with the costs.

#pragma OPENCL FP_CONTRACT OFF

typedef COST cost;

#if IS_WHOLE
#define FAR ((cost)1 << (8 * sizeof(cost) - 1))
#else
#define FAR ((cost)INFINITY)
#endif

#ifdef CARRIES_LABELS
#define IS_FEATURE(value) ((value) != 0)
#define WITH_LABELS(...) __VA_ARGS__
#else
#define IS_FEATURE(value) ((value) == 0)
#define WITH_LABELS(...)
#endif

typedef struct {
    int place;  // along the line, or -1 if it holds no feature
    cost total;
} Choice;

cost squared(int steps, wide size)
{
#if IS_WHOLE
    return (cost)steps * (cost)steps;
#else
    return (steps * size) * (steps * size);
#endif
}

// The best place from `low` to `high`, and the lowest of equal ones. It looks outwards from `at`.
Choice search(global const cost *costs, GridLine line, int at, int low, int high, wide size)
{
    costs += line_start(line, line.length);
    int centre = clamp(at, low, high);
    Choice best = {centre, costs[centre * line.stride] + squared(at - centre, size)};
    for (int next = centre - 1; next >= low && squared(at - next, size) <= best.total; next -= PROBES) {
#pragma unroll
        for (int probe = 0; probe < PROBES; probe++) {
            int place = max(next - probe, low);
            cost total = costs[place * line.stride] + squared(at - place, size);
            best.place = total <= best.total ? place : best.place;
            best.total = total <= best.total ? total : best.total;
        }
    }
    for (int done = centre; done < high && squared(done + 1 - at, size) < best.total; done += PROBES) {
#pragma unroll
        for (int probe = 1; probe <= PROBES; probe++) {
            int place = min(done + probe, high);
            cost total = costs[place * line.stride] + squared(place - at, size);
            best.place = total < best.total ? place : best.place;
            best.total = total < best.total ? total : best.total;
        }
    }
    best.place = best.total < FAR ? best.place : -1;
    best.total = best.total < FAR ? best.total : FAR;
    return best;
}

int anchor_index(GridLine line, int at)
{
    return line_start(line, ((line.length - 1) >> LEVEL_BITS) + 1) + (at >> LEVEL_BITS) * line.stride;
}

// As `search`, between the choices of the anchors that are `span` apart.
Choice search_between(global const cost *costs, global const int *anchors, GridLine line, int at, uint span, wide size)
{
    int before = at & -span, low = anchors[anchor_index(line, before)];
    if (low < 0) {
        Choice none = {-1, FAR};
        return none;
    }
    bool has_next = before + span < (uint)line.length && at != before;
    int high = has_next ? anchors[anchor_index(line, before + span)] : at == before ? low : line.length - 1;
    // Rounding can put two choices that all but tie out of order.
    return search(costs, line, at, min(low, high), max(low, high), size);
}

// The level whose anchors are 2^bits apart. The top one has a single anchor.
kernel void anchor(global const cost *restrict costs, global int *anchors, int4 grid, int axis, int bits, wide size)
{
    GridLine line = own_line(grid, axis);
    int at = line.place << min(bits, 30);
    if (1L << bits >= line.length) {
        anchors[anchor_index(line, 0)] = search(costs, line, 0, 0, line.length - 1, size).place;
    } else if (line.place % (1 << LEVEL_BITS)) {
        uint span = 1u << min(bits + LEVEL_BITS, 31);
        anchors[anchor_index(line, at)] = search_between(costs, anchors, line, at, span, size).place;
    }
}

SRC label_of(global const SRC *labels, GridLine line, Choice choice)
{
    return choice.place < 0 ? 0 : labels[line_start(line, line.length) + choice.place * line.stride];
}

// The first pass only looks for the nearest feature of each line. A word has a bit for each of 32 elements.

int word_index(GridLine line, int word)
{
    return line_start(line, (line.length - 1) / 32 + 1) + word * line.stride;
}

kernel void mark_features(global const SRC *restrict src, global uint *restrict words, int4 grid, int axis)
{
    GridLine line = own_line(grid, axis);
    int first = 32 * line.place, last = min(31, line.length - 1 - first);
    src += line_start(line, line.length) + first * line.stride;
    uint word = 0;
#pragma unroll 8
    for (int bit = 0; bit < 32; bit++)
        word |= (uint)IS_FEATURE(src[min(bit, last) * line.stride]) << min(bit, last);
    words[word_index(line, line.place)] = word;
}

// The place of a word's last and first feature, or `otherwise` if it has none.
int last_feature(uint bits, int word, int otherwise)
{
    return bits ? 32 * word + (31 - (int)clz(bits)) : otherwise;
}

int first_feature(uint bits, int word, int otherwise)
{
    return last_feature(bits & -bits, word, otherwise);
}

// For each word, the nearest feature in the words before it and in those after it, or -1.
kernel void link_words(global const uint *restrict words, global int *restrict befores, global int *restrict afters,
                       int4 grid, int axis)
{
    GridLine line = own_line(grid, axis);
    int last = (line.length - 1) / 32, before = -1, after = -1;
#pragma unroll 4
    for (int word = 0; word <= last; word++) {
        int rising = word_index(line, word), falling = word_index(line, last - word);
        befores[rising] = before;
        afters[falling] = after;
        before = last_feature(words[rising], word, before);
        after = first_feature(words[falling], last - word, after);
    }
}

kernel void search_first(global const uint *restrict words, global const int *restrict befores,
                         global const int *restrict afters, global cost *restrict new_costs,
                         WITH_LABELS(global const SRC *restrict src, global SRC *restrict new_labels, ) int4 grid,
                         int axis, wide size)
{
    GridLine line = own_line(grid, axis);
    int at = line.place, word = at / 32, index = word_index(line, word);
    uint from_here = ~0u << at % 32, bits = words[index];
    int before = last_feature(bits & ~from_here, word, befores[index]);
    int after = first_feature(bits & from_here, word, afters[index]);
    int place = after < 0 || (before >= 0 && at - before <= after - at) ? before : after;
    Choice best = {place, place < 0 ? FAR : squared(at - place, size)};
    new_costs[own_index(grid)] = best.total;
    WITH_LABELS(new_labels[own_index(grid)] = label_of(src, line, best);)
}

kernel void search_middle(global const cost *restrict costs, global const int *restrict anchors,
                          global cost *restrict new_costs,
                          WITH_LABELS(global const SRC *restrict labels, global SRC *restrict new_labels, ) int4 grid,
                          int axis, wide size)
{
    GridLine line = own_line(grid, axis);
    Choice best = search_between(costs, anchors, line, line.place, 1 << LEVEL_BITS, size);
    new_costs[own_index(grid)] = best.total;
    WITH_LABELS(new_labels[own_index(grid)] = label_of(labels, line, best);)
}

#ifdef CARRIES_LABELS

// For whole costs `reach` is squared already.
#if IS_WHOLE
typedef ulong limit;
#define IS_WITHIN(total, reach) ((total) <= (reach))
#else
typedef wide limit;
#define IS_WITHIN(total, reach) (sqrt(total) <= (reach))
#endif

kernel void search_last(global const cost *restrict costs, global const int *restrict anchors,
                        global const SRC *restrict labels, global SRC *restrict dst, int4 grid, int axis, wide size,
                        limit reach)
{
    GridLine line = own_line(grid, axis);
    Choice best = search_between(costs, anchors, line, line.place, 1 << LEVEL_BITS, size);
    dst[own_index(grid)] = IS_WITHIN(best.total, reach) ? label_of(labels, line, best) : 0;
}

#else

// If src holds no zero, SciPy measures from one step before its first element, along its outermost axis.
wide cost_with_no_feature(int4 grid, wide depth_size, wide height_size, wide width_size)
{
    int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
    return squared(z + (grid.w == 3), depth_size) + squared(y + (grid.w == 2), height_size)
           + squared(x + (grid.w == 1), width_size);
}

kernel void search_last(global const cost *restrict costs, global const int *restrict anchors, global DST *restrict dst,
                        int4 grid, int axis, wide size, wide depth_size, wide height_size)
{
    GridLine line = own_line(grid, axis);
    Choice best = search_between(costs, anchors, line, line.place, 1 << LEVEL_BITS, size);
    wide total = best.place < 0 ? cost_with_no_feature(grid, depth_size, height_size, size) : best.total;
    dst[own_index(grid)] = sqrt(total);
}

#endif
