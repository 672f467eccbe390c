// Kernels in the styles that people write. test_kernels.py has the task and the reference of each.
#define TILE 8

kernel void ids(global int *dst, int w)
{
    size_t x = get_global_id(0), y = get_global_id(1);
    dst[y * w + x] = x + 3 * y + 5 * get_global_size(1) + 7 * get_group_id(1) + 11 * get_local_id(1)
        + 13 * get_num_groups(1) + 17 * get_local_size(0) + 19 * get_global_offset(1) + 23 * get_work_dim();
}

int pixel(global const int *image, int x, int y, int w, int h)
{
    return image[clamp(y, 0, h - 1) * w + clamp(x, 0, w - 1)];
}

kernel void sobel(global const int *src, global int *dst, int w, int h)
{
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= w || y >= h)
        return;
    int sum = 0;
    for (int n = -1; n <= 1; n++)
        sum += (2 - abs(n)) * (pixel(src, x + n, y + 1, w, h) - pixel(src, x + n, y - 1, w, h));
    dst[y * w + x] = sum;
}

kernel void life(global const int *src, global int *dst, const uint w, const uint h)
{
    uint x = get_global_id(0), y = get_global_id(1), alive = 0;
    for (uint j = 0; j < 3; j++)
        for (uint i = 0; i < 3; i++)
            alive += src[(y + h + j - 1) % h * w + (x + w + i - 1) % w] & 1;
    dst[y * w + x] = alive == 3 || (alive == 4 && src[y * w + x] & 1);
}

int mirrored(int i, int n)
{
    if (i < 0)
        i = -i;
    return i < n ? i : 2 * n - 2 - i;
}

kernel void flat_volume(global const int *src, global int *dst, int w, int h, int d)
{
    size_t at = get_global_id(0);
    int x = at % w, y = at / w % h, z = at / (w * h);
    if (z < d)
        dst[at] = src[(mirrored(z - 2, d) * h + y) * w + x] - src[(z * h + mirrored(y + 1, h)) * w + mirrored(x - 1, w)];
}

kernel void local_tile(global const int *src, global int *dst, int w, int h)
{
    local int tile[TILE + 2][TILE + 2];
    int lx = get_local_id(0), ly = get_local_id(1), left = get_group_id(0) * TILE, top = get_group_id(1) * TILE;
    for (int n = ly * TILE + lx; n < (TILE + 2) * (TILE + 2); n += TILE * TILE)
        tile[n / (TILE + 2)][n % (TILE + 2)] = pixel(src, left + n % (TILE + 2) - 1, top + n / (TILE + 2) - 1, w, h);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (left + lx < w && top + ly < h)
        dst[(top + ly) * w + left + lx] = tile[ly][lx + 1] + tile[ly + 2][lx + 1] + tile[ly + 1][lx] + tile[ly + 1][lx + 2];
}

kernel void vectors(global const int4 *src, global int *dst)
{
    size_t i = get_global_id(0);
    vstore4(src[i].wzyx, i, dst);
}

kernel void grid_stride(global const int *src, global int *dst, int n)
{
    for (int i = get_global_id(0); i < n; i += get_global_size(0))
        dst[i] = src[i] + src[max(i - 1, 0)];
}

kernel void two_strides(global const int *src, global int *dst, int w, int h)
{
    int x, y, step = get_local_size(1) * get_num_groups(1);
    for (y = get_group_id(1) * get_local_size(1) + get_local_id(1); y < h; y += step)
        for (x = get_global_id(0); x < w; x += get_global_size(0))
            dst[y * w + x] = src[y * w + x] + get_global_id(1);
}

constant int ACROSS[4] = {0, 1, 0, -1};

kernel void offsets(global const int *src, global int *dst)
{
    int x = get_global_id(0), y = get_global_id(1), down[4] = {1, 0, -1}, sum = 0;
    for (int n = 0; n < 4; n++)
        sum += src[clamp(y + down[n], 0, 63) << 7 | clamp(x + ACROSS[n], 0, 127)];
    dst[y << 7 | x] = sum;
}

kernel void own_stretch(global const int *src, global int *dst, int n)
{
    int each = (n + get_global_size(0) - 1) / get_global_size(0), first = get_global_id(0) * each;
    for (int i = first; i < min(first + each, n); i++)
        dst[i] = src[i] + first;
}

kernel void running_rows(global const int *src, global int *dst, int w)
{
    global const int *from = src + get_global_id(0) * w;
    global int *to = dst + get_global_id(0) * w;
    for (int x = 0, sum = 0; x < w; x++)
        *to++ = sum += *from++;
}

kernel void running_columns(global int *dst, global const int *src, int w, int h)
{
    int x = get_global_id(0);
    dst[x] = src[x];
    for (int y = 1; y < h; y++)
        dst[y * w + x] = dst[(y - 1) * w + x] + src[y * w + x];
}

kernel void turn(global const int *src, global int *dst, int w, int h)
{
    int x = get_global_id(0), y = get_global_id(1);
    dst[x * h + y] = src[y * w + x];
}

kernel void halve(global const int *src, global int *dst, int w)
{
    int x = get_global_id(0), y = get_global_id(1), at = 2 * y * w + 2 * x;
    dst[y * (w / 2) + x] = src[at] + src[at + 1] + src[at + w] + src[at + w + 1];
}

kernel void twice(global const int *src, global int *dst, int w)
{
    int x = get_global_id(0), y = get_global_id(1);
    for (int n = 0; n < 4; n++)
        dst[(2 * y + n / 2) * 2 * w + 2 * x + n % 2] = src[y * w + x];
}

kernel void brightness(global const int *src, global int *dst)
{
    size_t i = get_global_id(0);
    int3 colour = vload3(i, src);
    dst[i] = colour.x + colour.y + colour.z;
}

kernel void histogram(global const int *src, global int *dst)
{
    atomic_inc(&dst[src[get_global_id(0)]]);
}

kernel void boxes(global const int *src, global int *dst, int w)
{
    int x = get_global_id(0), y = get_global_id(1);
    global int *row = dst + 3L * src[y * w + x];
    atomic_min(row, x);
    atomic_max(row + 1, y);
    atomic_inc(row + 2);
}

kernel void local_histogram(global const int *src, global int *dst, int n)
{
    local int bins[100];
    for (int bin = get_local_id(0); bin < 100; bin += get_local_size(0))
        bins[bin] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_global_id(0) < n)
        atomic_inc(bins + src[get_global_id(0)]);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int bin = get_local_id(0); bin < 100; bin += get_local_size(0))
        atomic_add(dst + bin, bins[bin]);
}

kernel void group_sums(global const int *src, global int *dst, local int *scratch)
{
    int lane = get_local_id(0);
    scratch[lane] = src[get_global_id(0)];
    for (int reach = get_local_size(0) / 2; reach > 0; reach >>= 1) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lane < reach)
            scratch[lane] += scratch[lane + reach];
    }
    if (lane == 0)
        dst[get_group_id(0)] = scratch[0];
}

kernel void strided_sum(global const int *src, global int *dst, int n)
{
    int sum = 0;
    for (size_t i = get_global_id(0); i < n; i += get_global_size(0))
        sum += src[i];
    atomic_add(dst, sum);
}

kernel void row_sums(global const int *src, global int *dst, int w)
{
    int y = get_global_id(0);
    dst[y] = 0;
    for (int x = 0; x < w; x++)
        dst[y] += src[y * w + x];
}

kernel void rises(global const int *src, global int *dst, global int *count, int w)
{
    int at = get_global_id(1) * w + get_global_id(0);
    dst[at] = src[at] > src[at - w];
    if (dst[at])
        atomic_inc(count);
}

kernel void red_black(global int *src, int w, int h, int colour)
{
    int x = get_global_id(0), y = get_global_id(1), at = y * w + x;
    if (x > 0 && y > 0 && x < w - 1 && y < h - 1 && (x + y) % 2 == colour)
        src[at] = (src[at - 1] + src[at + 1] + src[at - w] + src[at + w]) / 4;
}

kernel void drift(global const int *src, global const int *flow, global int *dst, int w, int h)
{
    int x = get_global_id(0), y = get_global_id(1);
    dst[y * w + x] = pixel(src, x, y + flow[y * w + x], w, h);
}

kernel void drift_round(global const int *src, global const int *flow, global int *dst, int w, int h)
{
    int x = get_global_id(0), y = get_global_id(1), from = y + flow[y * w + x];
    dst[y * w + x] = src[(from + h) % h * w + x];
}

kernel void ignoring(global const int *src, global int *dst, global int *unused)
{
    dst[get_global_id(0)] = src[get_global_id(0)];
}

kernel void scatter(global const int *src, global int *dst)
{
    dst[src[get_global_id(0)]] = 1;
}

kernel void compact(global const int *src, global int *dst, global int *count)
{
    if (src[get_global_id(0)] > 50)
        dst[atomic_inc(count)] = 1;
}

kernel void strided_chain(global const int *src, global int *dst, int n)
{
    for (int i = get_global_id(0); i < n; i += get_global_size(0))
        dst[i] = src[i] + (i < 64 ? 0 : dst[i - 64]);
}

kernel void tickets(global int *dst, global int *count)
{
    dst[get_global_id(0)] = atomic_inc(count);
}

kernel void look_up(global const int *src, global int *dst)
{
    dst[get_global_id(0)] = src[src[get_global_id(0)]];
}

kernel void smear(global int *dst)
{
    size_t at = get_global_id(0);
    dst[at] += dst[at + 1];
}
