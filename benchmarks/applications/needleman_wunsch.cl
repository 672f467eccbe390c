// The scores of a global alignment of two sequences of length n. `score` has n + 1 rows and columns, the first of each
// given. A launch fills one anti-diagonal of blocks, and a group fills its block one anti-diagonal of cells at a time.
#define BLOCK 16

int best_of(int a, int b, int c)
{
    return max(a, max(b, c));
}

void fill_block(global const int *similarity, global int *score, local int *tile, local int *gain, int n, int penalty,
                int block_row, int block_column)
{
    int lane = get_local_id(0), width = n + 1, pitch = BLOCK + 1;
    int top = block_row * BLOCK, left = block_column * BLOCK;

    if (lane == 0)
        tile[0] = score[top * width + left];
    tile[lane + 1] = score[top * width + left + lane + 1];
    tile[(lane + 1) * pitch] = score[(top + lane + 1) * width + left];
    for (int i = 0; i < BLOCK; i++)
        gain[i * BLOCK + lane] = similarity[(top + i) * n + left + lane];
    barrier(CLK_LOCAL_MEM_FENCE);

    for (int wave = 0; wave < 2 * BLOCK - 1; wave++) {
        int i = wave - lane;
        if (i >= 0 && i < BLOCK) {
            int at = (i + 1) * pitch + lane + 1;
            tile[at] = best_of(tile[at - pitch - 1] + gain[i * BLOCK + lane], tile[at - 1] - penalty,
                               tile[at - pitch] - penalty);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    for (int i = 1; i <= BLOCK; i++)
        score[(top + i) * width + left + lane + 1] = tile[i * pitch + lane + 1];
}

kernel void upper_left(global const int *similarity, global int *score, local int *tile, local int *gain, int n,
                       int penalty, int blocks)
{
    int group = get_group_id(0);
    fill_block(similarity, score, tile, gain, n, penalty, blocks - 1 - group, group);
}

kernel void lower_right(global const int *similarity, global int *score, local int *tile, local int *gain, int n,
                        int penalty, int blocks)
{
    int group = get_group_id(0), across = n / BLOCK;
    fill_block(similarity, score, tile, gain, n, penalty, across - 1 - group, across - blocks + group);
}
