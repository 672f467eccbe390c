// Short lines are sorted whole by a bitonic network, as if padded to 2^length_bits elements. Each merge begins by
// comparing mirror images, so that every comparison puts the lesser element first.

#if FEW_THREADS

#define LANES 8
typedef JOIN(RANK, LANES) ranks_across;

// A work-item sorts LANES lines at once, one in each lane of its vectors. The padding would never move, so there is none.
__attribute__((reqd_work_group_size(1, 1, 1)))
kernel void sort_lanes(global const SRC *restrict src, global RESULT *restrict dst, int lines, int length, int stride,
                       int length_bits)
{
    ranks_across ranks[TILE], places[PLACES ? TILE : 1];
    int first_line = get_global_id(0) * LANES, starts[LANES];
#pragma unroll
    for (int lane = 0; lane < LANES; lane++)
        starts[lane] = line_start(min(first_line + lane, lines - 1), length, stride);
    for (int at = 0; at < length; at++) {
#pragma unroll
        for (int lane = 0; lane < LANES; lane++)
            ((rank *)&ranks[at])[lane] = rank_of(src[starts[lane] + at * stride]);
        if (PLACES)
            places[at] = at;
    }

    for (int merge = 0; merge < length_bits; merge++)
        for (int reach = 1 << merge; reach > 0; reach /= 2) {
            int across = reach == 1 << merge ? 2 * reach - 1 : reach;
            for (int low = 0; low < length; low = (low + reach + 1) & ~reach) {
                int high = low ^ across;
                if (high >= length)
                    continue;
                ranks_across left = ranks[low], right = ranks[high];
                ranks[low] = min(left, right);
                ranks[high] = max(left, right);
#if PLACES
                ranks_across from_left = places[low], from_right = places[high];
                ranks_across moved = (from_left ^ from_right) &
                                     JOIN(as_, JOIN(RANK, LANES))((left > right) | ((left == right) & (from_left > from_right)));
                places[low] = from_left ^ moved;
                places[high] = from_right ^ moved;
#endif
            }
        }

    // Lanes past the last line repeat it.
    for (int at = 0; at < length; at++)
#pragma unroll
        for (int lane = 0; lane < LANES; lane++)
            dst[starts[lane] + at * stride] =
                PLACES ? (RESULT)((rank *)&places[at])[lane] : (RESULT)value_of(((rank *)&ranks[at])[lane]);
}

#else

// A work-group sorts 2^line_bits lines in local memory. They lie there as in src, so that reads and writes coalesce:
// one after another if stride is 1, and else interleaved.
__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void sort_tiles(global const SRC *restrict src, global RESULT *restrict dst, int lines, int length, int stride,
                       int length_bits, int line_bits)
{
    local rank ranks[TILE];
    local ushort places[PLACES ? TILE : 1];
    int item = get_local_id(0), size = 1 << (length_bits + line_bits), first_line = get_group_id(0) << line_bits;
    int place_shift = stride == 1 ? 0 : line_bits, place_mask = (1 << length_bits) - 1;
    int line_shift = stride == 1 ? length_bits : 0, line_mask = (1 << line_bits) - 1;

    for (int at = item; at < size; at += ITEMS) {
        int line = first_line + (at >> line_shift & line_mask), place = at >> place_shift & place_mask;
        ranks[at] = line < lines && place < length ? rank_of(src[line_start(line, length, stride) + place * stride])
                                                   : LAST_RANK;
        if (PLACES)
            places[at] = place;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    int merged = 1, apart = 1;
    for (int stage = 0; stage < length_bits * (length_bits + 1) / 2; stage++) {
        int reach = apart << place_shift, across = apart == merged ? (2 * apart - 1) << place_shift : reach;
        for (int pair = item; pair < size / 2; pair += ITEMS) {
            int low = 2 * pair - (pair & (reach - 1)), high = low ^ across;
            rank left = ranks[low], right = ranks[high];
            ranks[low] = min(left, right);
            ranks[high] = max(left, right);
#if PLACES
            ushort from_left = places[low], from_right = places[high];
            if (left > right || (left == right && from_left > from_right)) {
                places[low] = from_right;
                places[high] = from_left;
            }
#endif
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        merged = apart == 1 ? 2 * merged : merged;
        apart = apart == 1 ? merged : apart / 2;
    }

    for (int at = item; at < size; at += ITEMS) {
        int line = first_line + (at >> line_shift & line_mask), place = at >> place_shift & place_mask;
        if (line < lines && place < length)
            dst[line_start(line, length, stride) + place * stride] =
                PLACES ? (RESULT)places[at] : (RESULT)value_of(ranks[at]);
    }
}

#endif
