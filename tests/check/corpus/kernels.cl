typedef float real;
typedef struct { float mass; int id; } Body;

kernel void scale(global const real *src, global real *dst, float gain, int n) {
    int i = get_global_id(0);
    if (i < n) dst[i] = gain * src[i];
}

kernel void difference(global const float *restrict src, global float *restrict dst) {
    int i = get_global_id(0);
    dst[i] = src[i + 1] - src[i];
}

kernel void rows(global float *dst, int w, int h) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= w || y > h) return;
    int at = y * w + x;
    dst[at] = 1;
}

__attribute__((reqd_work_group_size(8, 1, 1)))
kernel void tiled(global float *dst, local float *tile) {
    tile[get_local_id(0)] = 1;
    barrier(CLK_LOCAL_MEM_FENCE);
    dst[get_global_id(0)] = tile[0];
}

kernel void shapes(global float4 *dst, float4 shift, uchar level, Body body) {
    dst[get_global_id(0)] = shift * body.mass + (float) level;
}

kernel void sample(read_only image2d_t src, sampler_t how, global float *dst) {
    dst[0] = read_imagef(src, how, (float2)(0.5f, 0.5f)).x;
}
