// The pull of n stars, of total mass 1, on each other. Softening keeps close passes finite.
// Each work-group copies the stars to local memory a tile at a time; n need not be a multiple of its size.
kernel void gravity(global const float3 *position, global float3 *acceleration, global float *potential,
                    local float3 *tile, int n, float softening)
{
    int star = get_global_id(0), lane = get_local_id(0), lanes = get_local_size(0);
    float3 here = position[min(star, n - 1)], pull = 0;
    float depth = 0;
    for (int first = 0; first < n; first += lanes) {
        tile[lane] = position[min(first + lane, n - 1)];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int other = 0; other < min(lanes, n - first); other++) {
            float3 towards = tile[other] - here;
            float nearness = rsqrt(dot(towards, towards) + softening * softening);
            pull += towards * (nearness * nearness * nearness);
            depth += first + other == star ? 0 : nearness;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (star < n) {
        acceleration[star] = pull / n;
        potential[star] = -depth / n;
    }
}
