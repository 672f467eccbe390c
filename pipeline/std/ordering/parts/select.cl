// Radix selection of WANTED elements of each line. A pass finds the 8 bits of their keys from `shift` on, highest first.
// For each, `prefixes` holds the bits that are known, and `remainders` its place among the keys that begin so.
// `counts` has the shape [lines, WANTED, DIGITS]. Those with one prefix share the counts of the first of them.
// The prefixes and the counts start as zeros.

typedef RANK rank; // a key, widened to 32 bits at least

#define DIGITS 256
#define BINS (WANTED * DIGITS)
#define EACH_WANTED _Pragma("unroll") for (int wanted = WANTED - 1; wanted >= 0; wanted--)

// Where a key is counted. It is BINS or more if no prefix fits.
uint bin_of(rank ranked, const rank *prefixes, int shift)
{
    rank high = ranked >> shift;
    uint table = WANTED;
    EACH_WANTED table = high / DIGITS == prefixes[wanted] ? wanted : table;
    return table * DIGITS + (uint)high % DIGITS;
}

#define BATCH 8
#define EACH_OF_BATCH _Pragma("unroll") for (int k = 0; k < BATCH; k++)

#if FEW_THREADS
#define RANKS JOIN(RANK, BATCH)

// bin_of(key_of(...)) for a batch at once.
uint8 bins_of(global const SRC *src, const rank *prefixes, int shift)
{
    JOIN(SRC, BATCH) values = vload8(0, src);
    RANKS ranks = JOIN(convert_, RANKS)(JOIN(as_, JOIN(KEY, BATCH))(values));
#if FLOAT_BITS(SRC)
    ranks = (ranks ^ (-(ranks >> (FLOAT_BITS(SRC) - 1)) | SIGN_BIT)) | JOIN(as_, RANKS)(values != values);
#else
    ranks ^= (rank)key_of(0);
#endif
    RANKS high = ranks >> shift, tables = WANTED * DIGITS;
    EACH_WANTED tables = high >> 8 == prefixes[wanted] ? (RANKS)(wanted * DIGITS) : tables;
    return convert_uint8(tables | (high & (DIGITS - 1)));
}
#endif

// A work-group counts a tile of `span` elements.
__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void select_count(global const SRC *restrict src, global const rank *restrict prefixes, global uint *restrict counts,
                         int length, int tiles, int span, int shift)
{
    int item = get_local_id(0), line = get_group_id(0) / tiles, first = get_group_id(0) % tiles * span;
    int count = min(span, length - first);
    src += line * length + first;
    rank known[WANTED];
    EACH_WANTED known[wanted] = prefixes[line * WANTED + wanted];
#if FEW_THREADS
    uint found[BINS + DIGITS];
    for (int bin = 0; bin < BINS + DIGITS; bin++)
        found[bin] = 0;
    int at = 0;
    for (; at + BATCH <= count; at += BATCH) {
        uint8 bins = bins_of(src + at, known, shift);
        if (any(as_int8(bins) < BINS))
            EACH_OF_BATCH found[((uint *)&bins)[k]]++;
    }
    for (; at < count; at++)
        found[bin_of(key_of(src[at]), known, shift)]++;
#else
    local uint found[BINS];
    for (int bin = item; bin < BINS; bin += ITEMS)
        found[bin] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int at = item; at < count; at += BATCH * ITEMS) {
        SRC own[BATCH];
        EACH_OF_BATCH own[k] = src[min(at + k * ITEMS, count - 1)];
        EACH_OF_BATCH {
            uint bin = bin_of(key_of(own[k]), known, shift);
            if (at + k * ITEMS < count && bin < BINS)
                atomic_inc(&found[bin]);
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
    for (int bin = item; bin < BINS; bin += ITEMS)
        if (found[bin])
            atomic_add(&counts[line * BINS + bin], found[bin]);
}

// A work-group takes a line's counts, and leaves zeros for the next pass. Only the last pass has a `dst`.
__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void select_narrow(global uint *restrict counts, global rank *restrict prefixes, global uint *restrict remainders,
                          global SRC *restrict dst, int8 places, int shift)
{
    local uint found[BINS];
    local rank known[WANTED];
    int item = get_local_id(0), line = get_group_id(0), first_places[8];
    vstore8(places, 0, first_places);
    for (int bin = item; bin < BINS; bin += ITEMS) {
        found[bin] = counts[line * BINS + bin];
        counts[line * BINS + bin] = 0;
    }
    for (int own = item; own < WANTED; own += ITEMS)
        known[own] = prefixes[line * WANTED + own];
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);

    for (int own = item; own < WANTED; own += ITEMS) {
        int table = own, at = line * WANTED + own;
        EACH_WANTED table = known[wanted] == known[own] ? wanted : table;
        uint place = shift == 8 * (sizeof(key) - 1) ? first_places[own] : remainders[at];
        uint digit = 0, before = 0, total = 0;
        for (int bin = 0; bin < DIGITS; bin++) {
            total += found[table * DIGITS + bin];
            digit += total <= place;
            before = total <= place ? total : before;
        }
        prefixes[at] = known[own] * DIGITS + digit;
        remainders[at] = place - before;
        if (shift == 0)
            dst[at] = value_of(prefixes[at]);
    }
}
