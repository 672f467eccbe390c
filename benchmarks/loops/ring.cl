// One step of heat in a ring of n cells. A flame goes round it, one cell on in each step.
kernel void warm(global const float *src, global float *dst, int n, int step)
{
    int i = get_global_id(0);
    float left = src[i == 0 ? n - 1 : i - 1], right = src[i == n - 1 ? 0 : i + 1];
    dst[i] = 0.5f * src[i] + 0.25f * (left + right) + (i == step % n ? 1.0f : 0.0f);
}
