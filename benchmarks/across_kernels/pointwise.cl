// Eight steps that turn a sensor's counts into the brightness of a display.

kernel void subtract_dark(global const float *src, global float *dst, float dark, int n)
{
    int i = get_global_id(0);
    if (i < n) dst[i] = src[i] - dark;
}

kernel void amplify(global const float *src, global float *dst, float gain, int n)
{
    int i = get_global_id(0);
    if (i < n) dst[i] = src[i] * gain;
}

kernel void add_bias(global const float *src, global float *dst, float bias, int n)
{
    int i = get_global_id(0);
    if (i < n) dst[i] = src[i] + bias;
}

kernel void linearise(global const float *src, global float *dst, int n)
{
    int i = get_global_id(0);
    if (i >= n) return;
    float x = src[i];
    dst[i] = x * (0.9f + 0.1f * x);
}

kernel void limit(global const float *src, global float *dst, float low, float high, int n)
{
    int i = get_global_id(0);
    if (i < n) dst[i] = clamp(src[i], low, high);
}

kernel void contrast(global const float *src, global float *dst, int n)
{
    int i = get_global_id(0);
    if (i >= n) return;
    float x = src[i];
    dst[i] = x * x * (3.0f - 2.0f * x);
}

kernel void cut_below(global const float *src, global float *dst, float least, int n)
{
    int i = get_global_id(0);
    if (i < n) dst[i] = src[i] < least ? 0.0f : src[i];
}

kernel void invert(global const float *src, global float *dst, int n)
{
    int i = get_global_id(0);
    if (i < n) dst[i] = 1.0f - src[i];
}
