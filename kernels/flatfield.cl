// Replaces a pixel that stands more than `limit` away from the median of its 3 x 3 neighbourhood.
kernel void remove_outliers(global const float *src, global float *dst, int width, int height, float limit)
{
    int x = get_global_id(0), y = get_global_id(1);
    float around[9];
    for (int n = 0; n < 9; n++) {
        float value = src[clamp(y + n / 3 - 1, 0, height - 1) * width + clamp(x + n % 3 - 1, 0, width - 1)];
        int place = n;
        for (; place > 0 && around[place - 1] > value; place--)
            around[place] = around[place - 1];
        around[place] = value;
    }
    float own = src[y * width + x];
    dst[y * width + x] = fabs(own - around[4]) > limit ? around[4] : own;
}
