#define BLOCK (ITEMS < 16 ? ITEMS : 16)

// The sum of `own` over the work-items before this one.
int sum_before(local int *sums, int own)
{
    int item = get_local_id(0);
    sums[item] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item < ITEMS / BLOCK)
        for (int at = BLOCK * item + 1; at < BLOCK * item + BLOCK; at++)
            sums[at] += sums[at - 1];
    barrier(CLK_LOCAL_MEM_FENCE);
    int before = sums[item] - own;
    for (int at = BLOCK - 1; at < item / BLOCK * BLOCK; at += BLOCK)
        before += sums[at];
    return before;
}
