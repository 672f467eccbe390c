// One work-group an axis fills a row of `weights` with a sampled Gaussian whose sum is 1.
__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void gaussian_weights(global real *weights, int room, real sigma0, real sigma1, real sigma2, int4 radii)
{
    local real shares[ITEMS];
    int axis = get_group_id(0), item = get_local_id(0);
    real sigma = axis == 0 ? sigma0 : axis == 1 ? sigma1 : sigma2;
    int radius = axis == 0 ? radii.x : axis == 1 ? radii.y : radii.z;
    real scale = radius > 0 ? -0.5f / (sigma * sigma) : 0;
    weights += axis * room + radius;

    real share = 0;
    for (int x = item - radius; x <= radius; x += ITEMS)
        share += weights[x] = exp(scale * (x * x));
    shares[item] = share;
    barrier(CLK_LOCAL_MEM_FENCE);
    real total = 0;
    for (int other = 0; other < ITEMS; other++)
        total += shares[other];
    for (int x = item - radius; x <= radius; x += ITEMS)
        weights[x] /= total;
}
