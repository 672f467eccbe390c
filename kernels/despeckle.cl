// Removes single bright or dark voxels: each is held within the range of its six neighbours.
kernel void despeckle(global const float *src, global float *dst)
{
    int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
    int width = get_global_size(0), height = get_global_size(1), depth = get_global_size(2);
    size_t plane = (size_t)width * height, at = z * plane + y * width + x;
    if (x == 0 || y == 0 || z == 0 || x == width - 1 || y == height - 1 || z == depth - 1) {
        dst[at] = src[at];
        return;
    }
    float around[6] = {src[at - 1], src[at + 1], src[at - width], src[at + width], src[at - plane], src[at + plane]};
    float low = around[0], high = around[0];
    for (int k = 1; k < 6; k++) {
        low = fmin(low, around[k]);
        high = fmax(high, around[k]);
    }
    dst[at] = clamp(src[at], low, high);
}
