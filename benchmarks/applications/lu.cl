// Blocked LU decomposition in place, without pivoting. L has ones on its diagonal, which are not stored.
// Each pass factors the block at (corner, corner), solves the blocks beside and below it, and updates the rest.
#define BLOCK 16

kernel void diagonal(global float *a, int n, int corner)
{
    local float tile[BLOCK][BLOCK];
    int lane = get_local_id(0);
    global float *block = a + corner * n + corner;

    for (int i = 0; i < BLOCK; i++)
        tile[i][lane] = block[i * n + lane];
    barrier(CLK_LOCAL_MEM_FENCE);

    for (int k = 0; k < BLOCK - 1; k++) {
        if (lane > k) {
            tile[lane][k] /= tile[k][k];
            for (int j = k + 1; j < BLOCK; j++)
                tile[lane][j] -= tile[lane][k] * tile[k][j];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    for (int i = 1; i < BLOCK; i++)
        block[i * n + lane] = tile[i][lane];
}

// The first half of a group solves a block of U, and the second half a block of L.
kernel void perimeter(global float *a, int n, int corner)
{
    local float pivot[BLOCK][BLOCK], upper[BLOCK][BLOCK], lower[BLOCK][BLOCK];
    int lane = get_local_id(0) % BLOCK;
    bool first_half = get_local_id(0) < BLOCK;
    int other = corner + (get_group_id(0) + 1) * BLOCK;

    if (first_half) {
        for (int i = 0; i < BLOCK / 2; i++)
            pivot[i][lane] = a[(corner + i) * n + corner + lane];
        for (int i = 0; i < BLOCK; i++)
            upper[i][lane] = a[(corner + i) * n + other + lane];
    } else {
        for (int i = BLOCK / 2; i < BLOCK; i++)
            pivot[i][lane] = a[(corner + i) * n + corner + lane];
        for (int i = 0; i < BLOCK; i++)
            lower[i][lane] = a[(other + i) * n + corner + lane];
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    if (first_half) {
        for (int i = 1; i < BLOCK; i++)
            for (int k = 0; k < i; k++)
                upper[i][lane] -= pivot[i][k] * upper[k][lane];
    } else {
        for (int j = 0; j < BLOCK; j++) {
            for (int k = 0; k < j; k++)
                lower[lane][j] -= lower[lane][k] * pivot[k][j];
            lower[lane][j] /= pivot[j][j];
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    for (int i = 0; i < BLOCK; i++) {
        if (first_half)
            a[(corner + i) * n + other + lane] = upper[i][lane];
        else
            a[(other + i) * n + corner + lane] = lower[i][lane];
    }
}

kernel void interior(global float *a, int n, int corner)
{
    local float upper[BLOCK][BLOCK], lower[BLOCK][BLOCK];
    int x = get_local_id(0), y = get_local_id(1);
    int column = corner + (get_group_id(0) + 1) * BLOCK + x;
    int row = corner + (get_group_id(1) + 1) * BLOCK + y;

    upper[y][x] = a[(corner + y) * n + column];
    lower[y][x] = a[row * n + corner + x];
    barrier(CLK_LOCAL_MEM_FENCE);

    float sum = 0.0f;
    for (int k = 0; k < BLOCK; k++)
        sum += lower[y][k] * upper[k][x];
    a[row * n + column] -= sum;
}
