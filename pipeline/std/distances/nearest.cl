// Exact Euclidean distances. A pass along an axis gives each element the least cost[j] + (j - at)^2 of its line, where
// a cost is a squared distance. The best j never falls as `at` rises. So a few elements, the anchors, find theirs
// first, level by level, and every other element searches only between the choices of the two anchors around it.
// A line takes n log n steps at worst, with no stack and no barrier.
//
// The features are the zeros of src; with CARRIES_LABELS they are its labels, which travel with the costs.

#pragma OPENCL FP_CONTRACT OFF

// How many candidates on each side are loaded before the next test of whether to go on.
#define PROBES 2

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

// The first pass reads src, and the others the costs of the pass before.
cost cost_at(global const SRC *src, global const cost *costs, bool is_first, int index)
{
    return is_first ? (IS_FEATURE(src[index]) ? 0 : FAR) : costs[index];
}

// The best place from `low` to `high`, and the lowest of equal ones. It looks outwards from `at`.
Choice search(global const SRC *src, global const cost *costs, bool is_first, GridLine line, int at, int low, int high,
              wide size)
{
    int start = line_start(line, line.length), centre = clamp(at, low, high), gap = abs(at - centre);
    Choice best = {centre, cost_at(src, costs, is_first, start + centre * line.stride) + squared(gap, size)};
    int behind = centre - low, ahead = high - centre;
    for (int away = 1; away <= max(behind, ahead) && squared(gap + away, size) <= best.total; away += PROBES) {
#pragma unroll
        for (int probe = 0; probe < PROBES; probe++) {
            int left = centre - min(away + probe, behind), right = centre + min(away + probe, ahead);
            cost on_left = cost_at(src, costs, is_first, start + left * line.stride) + squared(at - left, size);
            cost on_right = cost_at(src, costs, is_first, start + right * line.stride) + squared(at - right, size);
            best.place = on_left < best.total || (on_left == best.total && left < best.place) ? left : best.place;
            best.total = on_left < best.total ? on_left : best.total;
            best.place = on_right < best.total ? right : best.place;
            best.total = on_right < best.total ? on_right : best.total;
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
Choice search_between(global const SRC *src, global const cost *costs, bool is_first, global const int *anchors,
                      GridLine line, int at, uint span, wide size)
{
    int before = at & -span, low = anchors[anchor_index(line, before)];
    if (low < 0) {
        Choice none = {-1, FAR};
        return none;
    }
    bool has_next = before + span < (uint)line.length && at != before;
    int high = has_next ? anchors[anchor_index(line, before + span)] : at == before ? low : line.length - 1;
    // Rounding can put two choices that all but tie out of order.
    return search(src, costs, is_first, line, at, min(low, high), max(low, high), size);
}

// The level whose anchors are 2^bits apart. The top one has a single anchor.
void place_anchor(global const SRC *src, global const cost *costs, bool is_first, global int *anchors, int4 grid,
                  int axis, int bits, wide size)
{
    GridLine line = own_line(grid, axis);
    int at = line.place << min(bits, 30);
    if (1L << bits >= line.length) {
        anchors[anchor_index(line, 0)] = search(src, costs, is_first, line, 0, 0, line.length - 1, size).place;
    } else if (line.place % (1 << LEVEL_BITS)) {
        uint span = 1u << min(bits + LEVEL_BITS, 31);
        anchors[anchor_index(line, at)] = search_between(src, costs, is_first, anchors, line, at, span, size).place;
    }
}

kernel void anchor_first(global const SRC *restrict src, global int *anchors, int4 grid, int axis, int bits, wide size)
{
    place_anchor(src, 0, true, anchors, grid, axis, bits, size);
}

kernel void anchor(global const cost *restrict costs, global int *anchors, int4 grid, int axis, int bits, wide size)
{
    place_anchor(0, costs, false, anchors, grid, axis, bits, size);
}

SRC label_of(global const SRC *labels, GridLine line, Choice choice)
{
    return choice.place < 0 ? 0 : labels[line_start(line, line.length) + choice.place * line.stride];
}

kernel void search_first(global const SRC *restrict src, global const int *restrict anchors,
                         global cost *restrict new_costs, WITH_LABELS(global SRC *restrict new_labels, ) int4 grid,
                         int axis, wide size)
{
    GridLine line = own_line(grid, axis);
    Choice best = search_between(src, 0, true, anchors, line, line.place, 1 << LEVEL_BITS, size);
    new_costs[own_index(grid)] = best.total;
    WITH_LABELS(new_labels[own_index(grid)] = label_of(src, line, best);)
}

kernel void search_middle(global const cost *restrict costs, global const int *restrict anchors,
                          global cost *restrict new_costs,
                          WITH_LABELS(global const SRC *restrict labels, global SRC *restrict new_labels, ) int4 grid,
                          int axis, wide size)
{
    GridLine line = own_line(grid, axis);
    Choice best = search_between(0, costs, false, anchors, line, line.place, 1 << LEVEL_BITS, size);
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
    Choice best = search_between(0, costs, false, anchors, line, line.place, 1 << LEVEL_BITS, size);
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
    Choice best = search_between(0, costs, false, anchors, line, line.place, 1 << LEVEL_BITS, size);
    wide total = best.place < 0 ? cost_with_no_feature(grid, depth_size, height_size, size) : best.total;
    dst[own_index(grid)] = sqrt(total);
}

#endif
