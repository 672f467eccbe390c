// What multiplies a Gaussian to give the weights of its derivative: a Hermite polynomial, by its recurrence.
real derivative_factor(int x, real sigma, int order)
{
    real earlier = 0, factor = 1;
    for (int done = 0; done < order; done++) {
        real next = (x * factor + -done * earlier) / (sigma * sigma);
        earlier = factor;
        factor = next;
    }
    return factor;
}

#define LANE(vector, at) \
    (at == 0 ? vector.s0 : at == 1 ? vector.s1 : at == 2 ? vector.s2 : at == 3 ? vector.s3 : vector.s4)

#if defined(cl_khr_fp64) && FLOAT_BITS(DST) != 32
typedef double8 real8;
#else
typedef float8 real8;
#endif

// One work-group an axis fills a row of `weights` with a sampled Gaussian whose sum is 1, or with its derivative.
__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void gaussian_weights(global real *weights, int room, real8 sigmas, int8 radii, int8 orders)
{
    local real shares[ITEMS];
    int axis = get_group_id(0), item = get_local_id(0);
    real sigma = LANE(sigmas, axis);
    int radius = LANE(radii, axis), order = LANE(orders, axis);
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
        weights[x] = weights[x] / total * derivative_factor(x, sigma, order);
}
