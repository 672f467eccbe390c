// Running sums of lines whose elements are neighbours. `chunks` work-groups share a band, which is one line or several
// short ones. Each takes `span` elements of it, a tile at a time.

#define TILE (ITEMS * EACH)

sum group_total(sum share, local sum *shares)
{
    int item = get_local_id(0);
    shares[item] = share;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int reach = ITEMS / 2; reach > 0; reach /= 2) {
        if (item < reach)
            shares[item] += shares[item + reach];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    return shares[0];
}

__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void cumsum_row_totals(global const SRC *restrict src, global SUM *restrict totals, int length, int span,
                              int chunks)
{
    local sum shares[ITEMS];
    int group = get_group_id(0), item = get_local_id(0);
    int offset = group % chunks * span, count = min(span, length - offset);
    src += group / chunks * length + offset;
    sum share = NOTHING;
    for (int first = 0; first < count; first += TILE) {
        sum part = NOTHING;
#pragma unroll
        for (int k = 0; k < EACH; k++) {
            int at = first + k * ITEMS + item;
            part += at < count ? TERM(src[at]) : NOTHING;
        }
        share += part;
    }
    sum total = group_total(share, shares);
    if (item == 0)
        totals[group] = total;
}

__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void cumsum_rows(global const SRC *restrict src, global const SUM *restrict totals, global DST *restrict dst,
                        int size, int length, int band, int span, int chunks)
{
    local sum tile[TILE], tails[ITEMS];
    int group = get_group_id(0), item = get_local_id(0);
    int chunk = group % chunks, start = group / chunks * band, offset = chunk * span;
    int count = min(span, min(band, size - start) - offset);
    src += start + offset;
    dst += start + offset;

    sum share = NOTHING;
    for (int earlier = item; earlier < chunk; earlier += ITEMS)
        share += totals[group - chunk + earlier];
    sum carry = group_total(share, tails);

    for (int first = 0; first < count; first += TILE) {
#pragma unroll
        for (int k = 0; k < EACH; k++) {
            int at = k * ITEMS + item;
            tile[at] = first + at < count ? TERM(src[first + at]) : NOTHING;
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        // A work-item adds up EACH neighbours. The first `continuing` belong to a line that began before them.
        int place = (offset + first + item * EACH) % length, continuing = place ? length - place : 0;
        sum own[EACH], tail = NOTHING;
#pragma unroll
        for (int k = 0; k < EACH; k++) {
            own[k] = tail = (place ? tail : NOTHING) + tile[item * EACH + k];
            place = place + 1 < length ? place + 1 : 0;
        }
        if (item == 0 && continuing >= EACH)
            tail += carry;

        // Its tail then takes in the tails before it, as far back as the start of its last line.
        int last_place = (place ? place : length) - 1;
        for (int reach = 1; reach < ITEMS; reach *= 2) {
            tails[item] = tail;
            barrier(CLK_LOCAL_MEM_FENCE);
            if (reach <= item && reach * EACH <= last_place)
                tail += tails[item - reach];
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        tails[item] = tail;
        barrier(CLK_LOCAL_MEM_FENCE);
        sum before = item ? tails[item - 1] : carry;
        carry = tails[ITEMS - 1];
#pragma unroll
        for (int k = 0; k < EACH; k++)
            tile[item * EACH + k] = k < continuing ? before + own[k] : own[k];
        barrier(CLK_LOCAL_MEM_FENCE);

#pragma unroll
        for (int k = 0; k < EACH; k++) {
            int at = k * ITEMS + item;
            if (first + at < count)
                dst[first + at] = AS_DST(tile[at]);
        }
    }
}
