// The median of a sliding box. A small box is fixed when the program is built: it is BOX_Z by BOX_Y by BOX_X.

#define BOX (BOX_Z * BOX_Y * BOX_X)
#define PADDED (BOX | 1) // one more key, greater than all, gives an even box SciPy's upper median
#define KEPT (PADDED / 2 + 2)
#define ROWS_AN_ITEM 4

// The offset of a line, or -1 if it lies in the constant outside.
int line_at(int plane, int y, int4 shape, int mode)
{
    y = edge_index(y, shape.s1, mode);
    return (plane | y) < 0 ? -1 : (plane * shape.s1 + y) * shape.s2;
}

key key_at(global const SRC *src, int line, int x, SRC cval)
{
    return key_of((line | x) < 0 ? cval : src[line + x]);
}

// Not with min and max: Intel's CPU compiler crashes on a long network of those.
void order(key *low, key *high)
{
    key a = *low, b = *high;
    *low = a < b ? a : b;
    *high = a < b ? b : a;
}

// Forgetful selection: the least and the greatest of more than half the keys are not the median, so they make way
// for the next key. Unrolled, this is a network of min and max in registers.
key median_of(key *keys)
{
#pragma unroll
    for (int low = 0; low < PADDED / 2; low++) {
        int high = KEPT - 1, kept = KEPT - low;
#pragma unroll
        for (int pair = 0; pair < KEPT / 2; pair++)
            if (pair < kept / 2)
                order(keys + low + pair, keys + high - pair);
#pragma unroll
        for (int other = 1; other < (KEPT + 1) / 2; other++)
            if (other < (kept + 1) / 2) {
                order(keys + low, keys + low + other);
                order(keys + high - other, keys + high);
            }
        if (KEPT + low < PADDED)
            keys[high] = keys[KEPT + low];
    }
    return keys[PADDED / 2];
}

// A work-item slides the box down a few rows, and so loads only one new row for each.
kernel void median_small(global const SRC *restrict src, global SRC *restrict dst, int4 shape, int4 before,
                         int16 stack, int mode, SRC cval)
{
    uint blocks = (shape.s1 + ROWS_AN_ITEM - 1) / ROWS_AN_ITEM;
    uint item = get_global_id(0), block = item / shape.s2;
    int x = item - block * shape.s2, z = block / blocks, top = (block - z * blocks) * ROWS_AN_ITEM;
    if (z >= shape.s0)
        return;
    int columns[BOX_X], planes[BOX_Z];
#pragma unroll
    for (int dx = 0; dx < BOX_X; dx++)
        columns[dx] = edge_index(x - before.s2 + dx, shape.s2, mode);
#pragma unroll
    for (int dz = 0; dz < BOX_Z; dz++)
        planes[dz] = window_plane(z, dz, stack, mode);

    const int row = BOX_Z * BOX_X;
    key box[BOX];
    for (int y = top - BOX_Y + 1; y < min(top + ROWS_AN_ITEM, shape.s1); y++) {
#pragma unroll
        for (int at = 0; at < BOX - row; at++)
            box[at] = y > top - BOX_Y + 1 ? box[at + row] : 0;
#pragma unroll
        for (int dz = 0; dz < BOX_Z; dz++) {
            int line = line_at(planes[dz], y + BOX_Y - 1 - before.s1, shape, mode);
#pragma unroll
            for (int dx = 0; dx < BOX_X; dx++)
                box[BOX - row + dz * BOX_X + dx] = key_at(src, line, columns[dx], cval);
        }
        if (y < top)
            continue;
        key keys[PADDED + 2];
#pragma unroll
        for (int at = 0; at < PADDED; at++)
            keys[at] = at < BOX ? box[at] : LAST_KEY;
        dst[(z * shape.s1 + y) * shape.s2 + x] = value_of(median_of(keys));
    }
}

// What one look at a box tells of the keys on either side of a pivot.
typedef struct {
    int at_most;
    key below, above;
} Split;

void tally(Split *split, key found, key pivot)
{
    // With masks, since a CPU cannot predict this branch.
    key at_most = -(key)(found <= pivot), below = found & at_most, above = found | at_most;
    split->at_most += at_most & 1;
    split->below = below > split->below ? below : split->below;
    split->above = above < split->above ? above : split->above;
}

kernel void median_keys(global const SRC *restrict src, global key *restrict keys, int size)
{
    int at = get_global_id(0);
    if (at < size)
        keys[at] = key_of(src[at]);
}

// A box of any size, with no memory: halve the range of keys that holds the median, and shrink it to keys that occur.
kernel void median_large(global const key *restrict keys, global SRC *restrict dst, int4 shape, int4 box,
                         int4 before, int16 stack, int mode, SRC cval)
{
    uint item = get_global_id(0), own_line = item / shape.s2;
    int x = item - own_line * shape.s2, z = own_line / shape.s1, y = own_line - z * shape.s1;
    if (z >= shape.s0)
        return;
    int left = x - before.s2, rank = box.s0 * box.s1 * box.s2 / 2;
    int inside = left >= 0 && left + box.s2 <= shape.s2;
    key low = 0, high = LAST_KEY, pivot = keys[item], outside = key_of(cval);
    while (low < high) {
        Split split = {0, 0, LAST_KEY};
        for (int dz = 0; dz < box.s0; dz++)
            for (int dy = 0, plane = window_plane(z, dz, stack, mode); dy < box.s1; dy++) {
                int line = line_at(plane, y - before.s1 + dy, shape, mode);
                if (inside && line >= 0)
                    for (int dx = 0; dx < box.s2; dx++)
                        tally(&split, keys[line + left + dx], pivot);
                else
                    for (int dx = 0; dx < box.s2; dx++) {
                        int column = edge_index(left + dx, shape.s2, mode);
                        tally(&split, (line | column) < 0 ? outside : keys[line + column], pivot);
                    }
            }
        if (split.at_most > rank)
            high = split.below;
        else
            low = split.above;
        if (split.at_most == rank)
            break;
        if (split.at_most == rank + 1)
            low = high;
        pivot = low + (high - low) / 2;
    }
    dst[item] = value_of(low);
}
