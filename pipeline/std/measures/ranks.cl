// The labels that occur, as a trie of bit sets: each bit of a word stands for a word of the next level, or for a label.
// Only words with a set bit are kept, in order, so a bit's rank is the number of what it stands for. The top level is
// whole, and each other has `room` words. found[level] is how many words a level needs; found[0] flags a huge label.

#define LEVELS 3

// 0 for the background, which negative values are too.
uint label_at(global const SRC *src, int index)
{
    return src[index] > 0 ? (uint)src[index] : 0;
}

int level_start(int level, int room)
{
    return level == 0 ? 0 : TOP_WORDS + (level - 1) * room;
}

uint label_bit(uint label, int level)
{
    return 1u << (label >> 5 * (LEVELS - 1 - level) & 31);
}

// The label's word within a level, or its rank among all labels for the level after the last.
int place_in(global const uint *words, global const uint *ranks, int room, uint label, int level)
{
    int place = label >> 5 * LEVELS;
    for (int above = 0; above < level; above++) {
        int at = level_start(above, room) + place;
        place = ranks[at] + popcount(words[at] & (label_bit(label, above) - 1));
        if (above < LEVELS - 1)
            place = min(place, room - 1);  // beyond that, the run fails
    }
    return place;
}

int rank_of(global const uint *words, global const uint *ranks, int room, uint label)
{
    return place_in(words, ranks, room, label, LEVELS);
}

// These steps clear their own buffers, since Intel's CPU runtime takes ten times as long over a fill.
kernel void clear_words(global uint *restrict words, global uint *restrict ranks)
{
    words[get_global_id(0)] = ranks[get_global_id(0)] = 0;
}

// The hint keeps Intel's CPU compiler from vectorising across work-items, which seldom agree here.
__attribute__((vec_type_hint(int4)))
kernel void mark_labels(global const SRC *restrict src, global uint *words, global const uint *restrict ranks,
                        volatile global int *found, int size, int room, int level)
{
    int start = get_global_id(0) * SPAN, stop = min(start + SPAN, size);
    SRC previous = start > 0 && start < size ? src[start - 1] : 0;
    for (int at = start; at < stop; at++) {
        if (src[at] == previous || src[at] <= 0)
            continue;
        previous = src[at];
        uint label = label_at(src, at);
        if (label != previous)
            atomic_or(found, 1);
        volatile global uint *word = words + level_start(level, room) + place_in(words, ranks, room, label, level);
        if (!(PEEK(word) & label_bit(label, level)))
            atomic_or(word, label_bit(label, level));
    }
}

// The work-item's share of `count` things, in one work-group: from x, and up to y.
int2 own_share(int count)
{
    int each = (count + ITEMS - 1) / ITEMS, start = get_local_id(0) * each;
    return (int2)(start, min(count, start + each));
}

__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void rank_words(global const uint *restrict words, global uint *restrict ranks, global int *found, int room,
                       int level)
{
    local int sums[ITEMS];
    int2 share = level_start(level, room) + own_share(level == 0 ? TOP_WORDS : min(found[level], room));
    int own = 0;
    for (int at = share.x; at < share.y; at++)
        own += popcount(words[at]);
    int rank = sum_before(sums, own);
    for (int at = share.x; own > 0 && at < share.y; at++) {
        ranks[at] = rank;
        rank += popcount(words[at]);
    }
    if (get_local_id(0) == ITEMS - 1)
        found[level + 1] = rank;
}

// A work-item goes down a strip of a column, so that neighbouring ones read neighbouring elements.
typedef struct {
    int x, z, top, bottom;
} Strip;

Strip own_strip(int4 grid)
{
    Strip strip = {get_global_id(0), get_global_id(2), get_global_id(1) * STRIP, 0};
    strip.bottom = min(strip.top + STRIP, grid.y);
    return strip;
}

int strip_index(Strip strip, int4 grid, int y)
{
    return (strip.z * grid.y + y) * grid.x + strip.x;
}

// The row after the strip counts as background, which ends the last run.
uint strip_label(global const SRC *src, Strip strip, int4 grid, int y)
{
    return y < strip.bottom ? label_at(src, strip_index(strip, grid, y)) : 0;
}
