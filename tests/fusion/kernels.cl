// Kernels over w x h floats, most of which can be fused and some of which only look so.
#define XY int x = get_global_id(0), y = get_global_id(1), at = y * w + x
#define PLANE(name) kernel void name(global const float *src, global float *dst, float k, int w, int h)
#define LINE(name) kernel void name(global const float *src, global float *dst, float k, int n)
#ifndef TWIST
#define TWIST 0.3f
#endif

constant float table[4] = {0.1f, TWIST, 0.7f, -0.9f};
float bent(float v) { return v * TWIST + 0.1f; }
float pixel(global const float *p, int x, int y, int w, int h) { return p[clamp(y, 0, h - 1) * w + clamp(x, 0, w - 1)]; }

LINE(scale) { int i = get_global_id(0); if (i < n) dst[i] = src[i] * k; }
LINE(shift) { int i = get_global_id(0); if (i >= n) return; dst[i] = src[i] + k; }
LINE(bend) { size_t i = get_global_id(0); if (i < n) dst[i] = bent(src[i]) * table[i & 3]; }
LINE(divide) { int i = get_global_id(0); if (i < n) dst[i] = src[i] / (1.5f + fabs(k)); }
LINE(wave) { int i = get_global_id(0); if (i < n) dst[i] = sin(src[i] * k); }
LINE(add_to) { int i = get_global_id(0); if (i < n) dst[i] += src[i] * k; }
LINE(twice) { int i = get_global_id(0); if (i < n) { dst[i] = src[i] * k; dst[i] += 0.3f; } }
LINE(if_large) { int i = get_global_id(0); if (i >= n || src[i] < 0.4f) return; dst[i] = src[i] * k; }
LINE(ramp) { int i = get_global_id(0); if (i < n) dst[i] = i * 0.001f * k + get_global_size(0) * 1e-4f; }
LINE(walked) { int i = get_global_id(0); if (i >= n) return; src += i; dst += i; *dst++ = *src++ * k; }
LINE(grouped) { int i = get_group_id(0) * get_local_size(0) + get_local_id(0); if (i < n) dst[i] = src[i] * k + get_local_id(0) * 0.01f; }
LINE(pairs) { int i = 2 * get_global_id(0); if (i + 1 < n) { float a = src[i], b = src[i + 1]; dst[i] = b * k; dst[i + 1] = a - b; } }
LINE(quads) { int i = get_global_id(0); if (4 * i + 3 < n) vstore4(vload4(i, src).wzyx * k, i, dst); }
LINE(next) { int i = get_global_id(0); if (i < n) dst[i] = src[min(i + 1, n - 1)] * k + src[i]; }
LINE(around) { int i = get_global_id(0); if (i < n) dst[i] = src[(i + n - 2) % n] * k; }
LINE(mirror) { int i = get_global_id(0); if (i < n) dst[n - 1 - i] = src[i] * k; }
LINE(scatter) { int i = get_global_id(0); if (i < n) dst[(i ^ 1) < n ? i ^ 1 : i] = src[i] + k; }
LINE(gather) { int i = get_global_id(0); if (i < n) dst[i] = src[as_uint(src[i] + 3) % n]; }
LINE(first) { int i = get_global_id(0); if (i < n) dst[i] = src[i] * k - src[0]; }
LINE(strided) { for (int i = get_global_id(0); i < n; i += get_global_size(0)) dst[i] = src[i] * k; }

PLANE(product) { XY; if (x < w && y < h) dst[at] = src[at] * src[at] * k; }
PLANE(tilt) { XY; if (x >= w || y >= h) return; dst[at] = src[at] * k + x * 0.01f - y * 0.02f; }
PLANE(inside) { XY; if (x > 0 && y > 0 && x < w - 1 && y < h - 1) dst[at] = src[at] - k; }
PLANE(rows) { XY; if (x < w && y < h) dst[at] = k * pixel(src, x - 1, y, w, h) + 0.3f * src[at] + k * pixel(src, x + 1, y, w, h); }
PLANE(columns) { XY; if (x < w && y < h) dst[at] = k * src[max(y - 1, 0) * w + x] - k * src[min(y + 2, h - 1) * w + x]; }
PLANE(crossed) { XY; if (x >= w || y >= h) return; dst[at] = x == 0 || y == 0 || x == w - 1 || y == h - 1 ? src[at] : k * (src[at - 1] + src[at + 1] + src[at - w] + src[at + w]); }
PLANE(hollow) { XY; if (x > 0 && y > 0 && x < w - 1 && y < h - 1) dst[at] = src[at - w - 1] * k + src[at + w + 1]; }
PLANE(wrapped) { XY; if (x < w && y < h) dst[at] = src[y * w + (x == 0 ? w - 1 : x - 1)] * k + src[(y + 1) % h * w + x]; }
PLANE(spilling) { XY; if (x < w && y < h && at + 2 < w * h) dst[at] = src[at + 2] * k; }
PLANE(turned) { XY; if (x < w && y < h) dst[at] = src[x * h + y] * k; }
PLANE(brightest)
{
    XY;
    if (x >= w || y >= h) return;
    float most = k;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx < 2; ++dx) {
            if (y + dy < 0 || y + dy >= h) continue;
            most = fmax(most, pixel(src, x + dx, y + dy, w, h));
        }
    dst[at] = most;
}

PLANE(smoothed)
{
    XY;
    if (x >= w || y >= h) return;
    float sum = 0;
    for (int d = 0; d < 4; d++) sum += table[d] * pixel(src, x + d - 1, y - d / 2, w, h) + d * k;
    dst[at] = sum;
}

kernel void solid(global const float *src, global float *dst, float k, int w, int h)
{
    int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2), at = (z * h + y) * w + x;
    dst[at] = src[at] * k + z;
}

kernel void layers(global const float *src, global float *dst, float k, int w, int h)
{
    int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2), at = (z * h + y) * w + x;
    dst[at] = src[z > 0 ? at - w * h : at] * k + src[x + 1 < w ? at + 1 : at];
}

kernel void blend(global const float *a, global const float *b, global float *dst, float k, int n)
{
    int i = get_global_id(0);
    if (i < n) dst[i] = a[i] * k - b[i];
}

kernel void split(global const float *src, global float *low, global float *high, float k, int n)
{
    int i = get_global_id(0);
    if (i >= n) return;
    low[i] = src[i] * k + 0.1f;
    high[i] = src[i] * k - 0.7f;
}

kernel void tally(global const float *src, global int *counts, int n)
{
    int i = get_global_id(0);
    if (i < n) atomic_inc(counts + (as_uint(src[i] + 3) & 3));
}

kernel void less_count(global const float *src, global const int *counts, global float *dst, int n)
{
    int i = get_global_id(0);
    if (i < n) dst[i] = src[i] - counts[i & 3] * 1e-4f;
}

kernel void to_half(global const float *src, global half *dst, int n) { int i = get_global_id(0); if (i < n) vstore_half(src[i], i, dst); }
kernel void from_half(global const half *src, global float *dst, int n) { int i = get_global_id(0); if (i < n) dst[i] = vload_half(i, src); }
kernel void to_byte(global const float *src, global uchar *dst, int n) { int i = get_global_id(0); if (i < n) dst[i] = convert_int_sat(src[i] * 999); }
kernel void from_byte(global const uchar *src, global float *dst, int n) { int i = get_global_id(0); if (i < n) dst[i] = src[i] * 0.01f; }

LINE(respelt)
{
    int i = get_global_id(0);
    dst[i] = (1 + k * src[i]) * (2 + k * src[min(i, n - 1)]);
}
