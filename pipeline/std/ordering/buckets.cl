// A CPU's sort of wide keys, which would take a radix sort many passes through memory. One work-item sorts a stretch
// in its cache, from the highest bits that differ downwards. A stretch is a line, or one of the DIGITS buckets into
// which a pass of radix.cl has parted a long line.

#define MOST_BITS 11
#define FEW 24 // elements, which are left to the insertion sort
// Each level uses up its bits of the key, and leaves at most a stretch for each bucket.
#define MOST_WAITING ((8 * sizeof(rank) / MOST_BITS + 1) << MOST_BITS)

// The ranks to sort, where each came from, and as much room again for both. `places` may be null.
typedef struct {
    global rank *ranks, *spare_ranks;
    global uint *places, *spare_places;
} Stretch;

Stretch stretch_from(Stretch whole, int first)
{
    whole.ranks += first;
    whole.spare_ranks += first;
    if (PLACES && whole.places) {
        whole.places += first;
        whole.spare_places += first;
    }
    return whole;
}

// Orders the elements by the highest bits of their range, and gives how many buckets may still be out of order.
int spread(Stretch own, int count, int *ends)
{
    global rank *restrict ranks = own.ranks, *restrict spare = own.spare_ranks;
    rank least = ranks[0], most = least;
    for (int at = 0; at < count; at++) {
        rank one = spare[at] = ranks[at];
        least = min(least, one);
        most = max(most, one);
    }
    bool has_places = PLACES && own.places;
    for (int at = 0; has_places && at < count; at++)
        own.spare_places[at] = own.places[at];
    if (least == most)
        return 0;
    int bits = min(MOST_BITS, 32 - clz(count)), shift = max(0, (int)(8 * sizeof(rank) - clz(most - least)) - bits);
    int buckets = ((most - least) >> shift) + 1;
    for (int bucket = 0; bucket < buckets; bucket++)
        ends[bucket] = 0;
    for (int at = 0; at < count; at++)
        ends[(spare[at] - least) >> shift]++;
    for (int bucket = 0, before = 0; bucket < buckets; bucket++) {
        int size = ends[bucket];
        ends[bucket] = before;
        before += size;
    }
    for (int at = 0; at < count; at++) {
        int to = ends[(spare[at] - least) >> shift]++;
        ranks[to] = spare[at];
        if (has_places)
            own.places[to] = own.spare_places[at];
    }
    return shift ? buckets : 0;
}

void insertion_sort(Stretch own, int count)
{
    global rank *ranks = own.ranks;
    bool has_places = PLACES && own.places;
    // Most buckets hold three elements at most. Two passes of bubbles order those with no branch to mispredict.
    if (!has_places && count > 2) {
        rank high = max(ranks[0], ranks[1]), middle = min(ranks[0], ranks[1]);
        for (int at = 2; at < count; at++) {
            rank lesser = min(high, ranks[at]);
            high = max(high, ranks[at]);
            ranks[at - 2] = min(middle, lesser);
            middle = max(middle, lesser);
        }
        ranks[count - 2] = middle;
        ranks[count - 1] = high;
    }
    for (int at = 1; at < count; at++) {
        rank one = ranks[at];
        if (ranks[at - 1] <= one)
            continue;
        uint place = has_places ? own.places[at] : 0;
        int to = at;
        for (; to > 0 && ranks[to - 1] > one; to--) {
            ranks[to] = ranks[to - 1];
            if (has_places)
                own.places[to] = own.places[to - 1];
        }
        ranks[to] = one;
        if (has_places)
            own.places[to] = place;
    }
}

// Equal ranks keep their order. All the spare room is written.
__attribute__((noinline)) void sort_stretch(Stretch own, int count)
{
    int ends[1 << MOST_BITS], firsts[MOST_WAITING], counts[MOST_WAITING], waiting = count > 0;
    firsts[0] = 0;
    counts[0] = count;
    while (waiting--) {
        int first = firsts[waiting], buckets = spread(stretch_from(own, first), counts[waiting], ends);
        for (int bucket = 0, start = 0; bucket < buckets; start = ends[bucket++])
            if (ends[bucket] - start > FEW) {
                firsts[waiting] = first + start;
                counts[waiting++] = ends[bucket] - start;
            }
    }
    insertion_sort(own, count);
}

#define ROOM_PARAMETERS global SRC *ranks, global rank *spare_ranks, global uint *places, global uint *spare_places
#define ROOM ((Stretch){(global rank *)ranks, spare_ranks, places, spare_places})

void store_results(Stretch own, int count, global RESULT *dst, int stride)
{
    for (int at = 0; at < count; at++)
        dst[at * stride] = PLACES ? (RESULT)own.places[at] : (RESULT)value_of(own.ranks[at]);
}

// A work-item sorts `share` lines, one after another, in room for one.
ALONE
kernel void sort_lines(global const SRC *restrict src, global RESULT *restrict dst, ROOM_PARAMETERS, int lines, int length,
                       int stride, int share)
{
    int item = get_global_id(0);
    Stretch own = stretch_from(ROOM, item * length);
    for (int line = item * share; line < min((item + 1) * share, lines); line++) {
        int start = line_start(line, length, stride);
        for (int at = 0; at < length; at++) {
            own.ranks[at] = rank_of(src[start + at * stride]);
            if (PLACES)
                own.places[at] = at;
        }
        sort_stretch(own, length);
        store_results(own, length, dst + start, stride);
    }
}

// A line's splitters are evenly spaced among its sorted samples. They are stored as a tree, with the root at 1.
ALONE
kernel void choose_splitters(global const SRC *restrict src, global rank *sampled, global rank *restrict splitters,
                             int length, int stride)
{
    int line = get_global_id(0), gap = length / SAMPLES;
    Stretch own = {sampled + 2 * line * SAMPLES, sampled + (2 * line + 1) * SAMPLES, 0, 0};
    src += line_start(line, length, stride);
    for (int at = 0; at < SAMPLES; at++)
        own.ranks[at] = rank_of(src[(at * gap + mul_hi(at * 0x9E3779B9u, (uint)gap)) * stride]); // off any period of src
    sort_stretch(own, SAMPLES);
    splitters[line * DIGITS] = 0;
    for (int node = 1; node < DIGITS; node++) {
        int level = 1 << (31 - clz(node));
        splitters[line * DIGITS + node] = own.ranks[(2 * (node - level) + 1) * (SAMPLES / 2 / level)];
    }
}

// `ranks` arrives with the values that radix_scatter has moved.
ALONE
kernel void sort_buckets(global const uint *restrict ends, global RESULT *restrict dst, ROOM_PARAMETERS, int length,
                         int stride, int tiles)
{
    int item = get_global_id(0), line = item / DIGITS;
    int first = item % DIGITS ? ends[item * tiles - 1] : 0, count = ends[(item + 1) * tiles - 1] - first;
    Stretch own = stretch_from(ROOM, line * length + first);
    for (int at = 0; at < count; at++)
        own.ranks[at] = rank_of(JOIN(as_, SRC)(own.ranks[at]));
    sort_stretch(own, count);
    store_results(own, count, dst + line_start(line, length, stride) + first * stride, stride);
}
