// One pass of a radix sort of long lines, which orders them by the 8 bits of their keys from `shift` on.
// A line is cut into `tiles` of `span` elements. `counts` has the shape [lines, DIGITS, tiles], and its running sums
// along each line are `ends`: where a tile's elements with each digit end in the result.
// With PLACES, the first pass has no `from`, and the last has no `dst`.

#define DIGITS 256

#if BY_SPLITTERS
// For buckets.cl, an element's digit is the number of its line's splitters that it reaches.
uint bucket_of(rank ranked, global const rank *tree)
{
    size_t node = 1;
#pragma unroll
    for (int level = 1; level < DIGITS; level *= 2)
        node = 2 * node + (tree[node] <= ranked);
    return node - DIGITS;
}
#define DIGIT(ranked) bucket_of(ranked, splitters + line * DIGITS)
#define DIGIT_PARAMETER global const rank *restrict splitters
#else
#define DIGIT(ranked) ((uint)((ranked) >> shift) & (DIGITS - 1))
#define DIGIT_PARAMETER int shift
#endif

#define COUNT_PARAMETERS                                                                                               \
    global const SRC *restrict src, global uint *restrict counts, int lines, int length, int tiles, int span,          \
        int src_stride, DIGIT_PARAMETER
#define SCATTER_PARAMETERS                                                                                             \
    global const SRC *restrict src, global const uint *restrict from, global const uint *restrict ends,                \
        global SRC *restrict dst, global uint *restrict places, int lines, int length, int tiles, int span,            \
        int src_stride, int dst_stride, DIGIT_PARAMETER, int is_first, int is_last

// Neighbouring work-groups take neighbouring lines, which share cache lines if they are columns.
#define FIND_TILE                                                                                                      \
    int line = get_group_id(0) % lines, tile = get_group_id(0) / lines;                                                \
    int first = tile * span, count = min(span, length - first), slot = line * DIGITS * tiles + tile;                   \
    src += line_start(line, length, src_stride) + first * src_stride

#if FEW_THREADS

// Each stage is done for a batch of elements before the next. Else a load could wait for the address of every store.
#define BATCH 8
#define EACH_OF_BATCH _Pragma("unroll") for (int k = 0; k < BATCH; k++)

__attribute__((reqd_work_group_size(1, 1, 1)))
kernel void radix_count(COUNT_PARAMETERS)
{
    FIND_TILE;
    uint found[DIGITS];
    for (int digit = 0; digit < DIGITS; digit++)
        found[digit] = 0;
    int at = 0;
    for (; at + BATCH <= count; at += BATCH) {
        uint digits[BATCH];
        EACH_OF_BATCH digits[k] = DIGIT(rank_of(src[(long)(at + k) * src_stride]));
        EACH_OF_BATCH found[digits[k]]++;
    }
    for (; at < count; at++)
        found[DIGIT(rank_of(src[at * src_stride]))]++;
    for (int digit = 0; digit < DIGITS; digit++)
        counts[slot + digit * tiles] = found[digit];
}

#define MOVE(value, at, to)                                                                                            \
    {                                                                                                                  \
        if (!PLACES || !is_last)                                                                                       \
            dst[to] = value;                                                                                           \
        if (PLACES)                                                                                                    \
            places[to] = is_first ? first + at : from[line * length + first + at];                                     \
    }

__attribute__((reqd_work_group_size(1, 1, 1)))
kernel void radix_scatter(SCATTER_PARAMETERS)
{
    FIND_TILE;
    uint start = line_start(line, length, dst_stride), next[DIGITS];
    for (int digit = 0; digit < DIGITS; digit++)
        next[digit] = start + (digit || tile ? ends[slot + digit * tiles - 1] : 0) * dst_stride;
    int at = 0;
    for (; at + BATCH <= count; at += BATCH) {
        SRC values[BATCH];
        uint digits[BATCH], to[BATCH];
        EACH_OF_BATCH digits[k] = DIGIT(rank_of(values[k] = src[(long)(at + k) * src_stride]));
        EACH_OF_BATCH to[k] = (next[digits[k]] += dst_stride) - dst_stride;
        EACH_OF_BATCH MOVE(values[k], at + k, to[k])
    }
    for (; at < count; at++) {
        SRC value = src[at * src_stride];
        uint to = (next[DIGIT(rank_of(value))] += dst_stride) - dst_stride;
        MOVE(value, at, to)
    }
}

#else

#define TILE (ITEMS * EACH) // EACH is odd, so that neighbours keep to different banks, and fits in 4 bits
#define RUN (ITEMS < 16 ? ITEMS : 16)

__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void radix_count(COUNT_PARAMETERS)
{
    local uint found[DIGITS];
    FIND_TILE;
    int item = get_local_id(0);
    for (int digit = item; digit < DIGITS; digit += ITEMS)
        found[digit] = 0;
    SRC own[EACH];
#pragma unroll
    for (int k = 0; k < EACH; k++)
        own[k] = src[min(k * ITEMS + item, count - 1) * src_stride];
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
    for (int k = 0; k < EACH; k++)
        if (k * ITEMS + item < count)
            atomic_inc(&found[DIGIT(rank_of(own[k]))]);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int digit = item; digit < DIGITS; digit += ITEMS)
        counts[slot + digit * tiles] = found[digit];
}

// The element that is `at` in the ordered tile.
#define WRITE_OUT(ranked, at)                                                                                          \
    {                                                                                                                  \
        int to = start + (at + moves[DIGIT(ranked)]) * dst_stride;                                                     \
        if (!PLACES || !is_last)                                                                                       \
            dst[to] = value_of(ranked);                                                                                \
        if (PLACES)                                                                                                    \
            places[to] = is_first ? first + origins[at] : from[line * length + first + origins[at]];                   \
    }

#if !BY_VOTES

// `tallies` is a table [8, ITEMS] of pairs of 16-bit counts. Each count becomes the sum of those before it, where all the
// low halves come before the high ones. `sums` has room for each work-item, and then for each RUN of them.
void add_up_tallies(local uint8 *tallies, local uint *sums)
{
    int item = get_local_id(0);
    uint8 own = tallies[item], before;
    before.s0 = 0;
    before.s1 = own.s0;
    before.s2 = before.s1 + own.s1;
    before.s3 = before.s2 + own.s2;
    before.s4 = before.s3 + own.s3;
    before.s5 = before.s4 + own.s4;
    before.s6 = before.s5 + own.s5;
    before.s7 = before.s6 + own.s6;
    sums[item] = before.s7 + own.s7;
    barrier(CLK_LOCAL_MEM_FENCE);

    uint earlier = 0, total = 0;
#pragma unroll
    for (int k = 0; k < RUN - 1; k++)
        earlier += k < item % RUN ? sums[item / RUN * RUN + k] : 0;
    if (item % RUN == RUN - 1)
        sums[ITEMS + item / RUN] = earlier + before.s7 + own.s7;
    barrier(CLK_LOCAL_MEM_FENCE);

#pragma unroll
    for (int run = 0; run < ITEMS / RUN; run++) {
        earlier += run == item / RUN ? total : 0;
        total += sums[ITEMS + run];
    }
    tallies[item] = before + (earlier + (total << 16));
    barrier(CLK_LOCAL_MEM_FENCE);
}

// Orders a tile by 4 bits. A work-item counts its own EACH neighbours in registers, 4 bits for each of the 16 values.
// `origins` follows the elements.
void order_tile(local rank *ranks, local ushort *origins, local uint8 *tallies, local uint *sums, int shift, int is_fresh)
{
    int item = get_local_id(0);
    local uint *words = (local uint *)tallies;
    rank own[EACH];
    uint notes[EACH]; // how many of the work-item's own come before it with the same 4 bits, and its origin above that
    ulong seen = 0;
#pragma unroll
    for (int k = 0; k < EACH; k++) {
        int at = item * EACH + k;
        own[k] = ranks[at];
        uint field = 4 * ((uint)(own[k] >> shift) & 15);
        notes[k] = ((uint)(seen >> field) & 15) | (PLACES ? (is_fresh ? at : origins[at]) << 4 : 0);
        seen += 1UL << field;
    }
#pragma unroll
    for (int row = 0; row < 8; row++)
        words[row * ITEMS + item] = ((uint)seen >> 4 * row & 15) | ((uint)(seen >> 32) >> 4 * row & 15) << 16;
    barrier(CLK_LOCAL_MEM_FENCE);
    add_up_tallies(tallies, sums);
#pragma unroll
    for (int k = 0; k < EACH; k++) {
        uint bits = (uint)(own[k] >> shift) & 15;
        uint to = (words[(bits & 7) * ITEMS + item] >> (bits & 8) * 2 & 0xFFFF) + (notes[k] & 15);
        ranks[to] = own[k];
        if (PLACES)
            origins[to] = notes[k] >> 4;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

// The tile is ordered in local memory first, so that neighbouring work-items write to neighbouring places.
__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void radix_scatter(SCATTER_PARAMETERS)
{
    local rank ranks[TILE];
    local ushort origins[PLACES ? TILE : 1];
    local uint8 tallies[ITEMS];
    local uint sums[ITEMS + ITEMS / RUN];
    local int moves[DIGITS];
    FIND_TILE;
    int item = get_local_id(0), start = line_start(line, length, dst_stride);
#pragma unroll
    for (int k = 0; k < EACH; k++) {
        int at = k * ITEMS + item;
        ranks[at] = at < count ? rank_of(src[at * src_stride]) : LAST_RANK;
    }
    for (int digit = item; digit < DIGITS; digit += ITEMS)
        moves[digit] = ends[slot + digit * tiles];
    barrier(CLK_LOCAL_MEM_FENCE);

    order_tile(ranks, origins, tallies, sums, shift, 1);
    order_tile(ranks, origins, tallies, sums, shift + 4, 0);

    // The last element with each digit tells how far all of those move.
    rank own[EACH];
#pragma unroll
    for (int k = 0; k < EACH; k++) {
        int at = k * ITEMS + item;
        own[k] = ranks[at];
        if (at + 1 == count || (at + 1 < count && DIGIT(ranks[at + 1]) != DIGIT(own[k])))
            moves[DIGIT(own[k])] -= at + 1;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
    for (int k = 0; k < EACH; k++) {
        int at = k * ITEMS + item;
        if (at < count)
            WRITE_OUT(own[k], at);
    }
}

#endif
#endif
