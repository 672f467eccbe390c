// A CPU's sort of values of 4 bytes, all in vectors. Blocks of up to BLOCK go through a bitonic network in the cache.
// Each pass after that merges pairs of sorted runs, whose ranks lie line after line.

#define WIDTH 32
#define INLINE static inline __attribute__((always_inline))

// WIDTH ranks, in order from low.s0 to high.sf.
typedef struct {
    uint16 low, high;
} Batch;

// As key_of and value_of, in each lane.
INLINE uint16 ranks_of(uint16 bits)
{
#if FLOAT_BITS(SRC)
    return (bits ^ (as_uint16(as_int16(bits) >> 31) | SIGN_BIT)) | as_uint16((bits & ~SIGN_BIT) > as_uint(INFINITY));
#else
    return bits ^ key_of(0);
#endif
}

INLINE uint16 bits_of(uint16 ranks)
{
#if FLOAT_BITS(SRC)
    return ranks ^ (as_uint16(as_int16(~ranks) >> 31) | SIGN_BIT);
#else
    return ranks ^ key_of(0);
#endif
}

INLINE Batch reversed(Batch batch)
{
    return (Batch){batch.high.sfedcba9876543210, batch.low.sfedcba9876543210};
}

INLINE Batch lesser(Batch one, Batch other)
{
    return (Batch){min(one.low, other.low), min(one.high, other.high)};
}

INLINE Batch greater(Batch one, Batch other)
{
    return (Batch){max(one.low, other.low), max(one.high, other.high)};
}

// Sorts a batch that rises and then falls. Each perfect shuffle brings the next stage's partners into the same lane.
INLINE Batch from_bitonic(Batch batch)
{
#pragma unroll
    for (int reach = 1; reach < WIDTH; reach *= 2) {
        uint16 least = min(batch.low, batch.high), most = max(batch.low, batch.high);
        batch.low = ((uint16)(least.lo, most.lo)).s08192a3b4c5d6e7f;
        batch.high = ((uint16)(least.hi, most.hi)).s08192a3b4c5d6e7f;
    }
    return batch;
}

// Of two partners, the lane whose number has `bit` gets the greater.
#define EXCHANGE(partners, bit) ranks = select(min(ranks, ranks.partners), max(ranks, ranks.partners), (lanes & bit) != 0)

// Makes runs of 2, 4, 8 and 16.
INLINE uint16 sorted_lanes(uint16 ranks)
{
    const int16 lanes = (int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    EXCHANGE(s1032547698badcfe, 1);

    EXCHANGE(s32107654ba98fedc, 2);
    EXCHANGE(s1032547698badcfe, 1);

    EXCHANGE(s76543210fedcba98, 4);
    EXCHANGE(s23016745ab89efcd, 2);
    EXCHANGE(s1032547698badcfe, 1);

    EXCHANGE(sfedcba9876543210, 8);
    EXCHANGE(s45670123cdef89ab, 4);
    EXCHANGE(s23016745ab89efcd, 2);
    EXCHANGE(s1032547698badcfe, 1);
    return ranks;
}

// The first `count` of a batch, with `padding` after them.
INLINE Batch load_batch(global const uint *src, int count, int stride, uint padding)
{
    if (count >= WIDTH && stride == 1)
        return (Batch){vload16(0, src), vload16(1, src)};
    uint some[WIDTH];
    for (int at = 0; at < WIDTH; at++)
        some[at] = at < count ? src[at * stride] : padding;
    return (Batch){vload16(0, some), vload16(1, some)};
}

INLINE void store_batch(Batch batch, global uint *dst, int count, int stride, int is_last)
{
    if (is_last)
        batch = (Batch){bits_of(batch.low), bits_of(batch.high)};
    if (count >= WIDTH && stride == 1) {
        vstore16(batch.low, 0, dst);
        vstore16(batch.high, 1, dst);
        return;
    }
    uint some[WIDTH];
    vstore16(batch.low, 0, some);
    vstore16(batch.high, 1, some);
    for (int at = 0; at < min(count, WIDTH); at++)
        dst[at * stride] = some[at];
}

// The network of network.cl, on batches. The padding would never move, so there is none.
INLINE void merge_batches(Batch *batches, int count)
{
    for (int half_run = 1; half_run < count; half_run *= 2) {
        for (int reach = half_run; reach > 0; reach /= 2) {
            int across = reach == half_run ? 2 * reach - 1 : reach;
            for (int low = 0; low < count; low = (low + reach + 1) & ~reach) {
                int high = low ^ across;
                if (high >= count)
                    continue;
                Batch left = batches[low], right = reach == half_run ? reversed(batches[high]) : batches[high];
                batches[low] = lesser(left, right);
                batches[high] = reach == half_run ? reversed(greater(left, right)) : greater(left, right);
            }
        }
        for (int at = 0; at < count; at++)
            batches[at] = from_bitonic(batches[at]);
    }
}

ALONE
kernel void sort_blocks(global const SRC *restrict src, global SRC *restrict dst, int length, int stride, int dst_stride,
                        int is_last)
{
    int blocks = (length + BLOCK - 1) / BLOCK, line = get_global_id(0) / blocks, first = get_global_id(0) % blocks * BLOCK;
    int size = min(BLOCK, length - first), count = (size + WIDTH - 1) / WIDTH;
    global const uint *from = (global const uint *)src + line_start(line, length, stride) + first * stride;
    global uint *to = (global uint *)dst + line_start(line, length, dst_stride) + first * dst_stride;
    Batch batches[BLOCK / WIDTH];
    for (int at = 0; at < count; at++) {
        Batch bits = load_batch(from + at * WIDTH * stride, size - at * WIDTH, stride, as_uint(value_of(LAST_KEY)));
        uint16 rising = sorted_lanes(ranks_of(bits.low)), falling = sorted_lanes(ranks_of(bits.high)).sfedcba9876543210;
        batches[at] = from_bitonic((Batch){rising, falling});
    }
    merge_batches(batches, count);
    for (int at = 0; at < count; at++)
        store_batch(batches[at], to + at * WIDTH * dst_stride, size - at * WIDTH, dst_stride, is_last);
}

// How many of the least `count` ranks of two runs are in the first.
INLINE int share_of_first(global const uint *one, int one_size, global const uint *other, int other_size, int count)
{
    int fewest = max(0, count - other_size), most = min(count, one_size);
    while (fewest < most) {
        int middle = (fewest + most) / 2;
        if (one[middle] < other[count - middle - 1])
            fewest = middle + 1;
        else
            most = middle;
    }
    return fewest;
}

// A work-item makes `span` results, where `span` divides two runs. It takes batch after batch from the run whose next
// rank is less, and keeps the greater half of what it holds.
ALONE
kernel void merge_runs(global const SRC *restrict src, global SRC *restrict dst, int length, int run, int span,
                       int dst_stride, int is_last)
{
    int spans = (length + span - 1) / span, line = get_global_id(0) / spans, first = get_global_id(0) % spans * span;
    int size = min(span, length - first), start = first / (2 * run) * (2 * run);
    int middle = min(start + run, length), end = min(middle + run, length);
    global const uint *ranks = (global const uint *)src + line * length;
    global uint *to = (global uint *)dst + line_start(line, length, dst_stride) + first * dst_stride;
    int one = start + share_of_first(ranks + start, middle - start, ranks + middle, end - middle, first - start);
    int other = middle + first - one;

    Batch kept = load_batch(ranks + one, middle - one, 1, LAST_RANK);
    one += WIDTH;
    for (int at = 0; at < size; at += WIDTH) {
        int takes_one = one < middle && other < end ? ranks[one] <= ranks[other] : one < middle;
        int next = select(other, one, takes_one), left = select(end, middle, takes_one) - next;
        Batch taken = reversed(load_batch(ranks + next, left, 1, LAST_RANK));
        one += takes_one * WIDTH;
        other += (1 - takes_one) * WIDTH;
        store_batch(from_bitonic(lesser(kept, taken)), to + at * dst_stride, size - at, dst_stride, is_last);
        kept = from_bitonic(greater(kept, taken));
    }
}
