// Kernels of the kinds that people write. Each must run as `pipeline init` drafts it.
#define TILE 16

typedef struct { float3 place; int tags[2]; } Particle;
typedef union { float real; uint bits; } Word;

kernel void scale(global const float *x, global float *scaled, float factor, uint count)
{
    size_t i = get_global_id(0);
    if (i < count)
        scaled[i] = 2 * factor * x[i];
}

kernel void grid_stride(global const float *x, global float *squares, int count)
{
    for (int i = get_global_id(0); i < count; i += get_global_size(0))
        squares[i] = x[i] * x[i];
}

kernel void matmul(global const float *A, global const float *B, global float *C, int M, int N, int K)
{
    int column = get_global_id(0), row = get_global_id(1);
    if (row >= M || column >= N)
        return;
    float sum = 0;
    for (int k = 0; k < K; k++)
        sum += A[row * K + k] * B[k * N + column];
    C[row * N + column] = sum;
}

kernel void matvec(global const float *matrix, global const float *vector, global float *product, int rows, int cols)
{
    int row = get_global_id(0);
    float sum = 0;
    for (int j = 0; j < cols; j++)
        sum += matrix[row * cols + j] * vector[j];
    product[row] = sum;
}

// No guard, and names that Python keeps for itself.
kernel void laplace(global const float *in, global float *from, int width, float lambda)
{
    int at = get_global_id(1) * width + get_global_id(0);
    from[at] = lambda * (in[at - 1] + in[at + 1] + in[at - width] + in[at + width] - 4 * in[at]);
}

kernel void convolve(global const float *picture, constant float *weights, global float *soft, int w, int h, int r)
{
    int x = get_global_id(0), y = get_global_id(1);
    float sum = 0;
    for (int j = -r; j <= r; j++)
        for (int i = -r; i <= r; i++)
            sum += weights[(j + r) * (2 * r + 1) + i + r] * picture[clamp(y + j, 0, h - 1) * w + clamp(x + i, 0, w - 1)];
    soft[y * w + x] = sum;
}

kernel void brightness(global const uchar *rgb, global ushort *grey, int w, int h)
{
    int i = get_global_id(0);
    if (i < w * h)
        grey[i] = rgb[3 * i] + rgb[3 * i + 1] + rgb[3 * i + 2];
}

kernel void padded(global float *rows_apart, int w, int h, int pitch)
{
    if (get_global_id(0) < w && get_global_id(1) < h)
        rows_apart[get_global_id(1) * pitch + get_global_id(0)] = 7;
}

kernel void difference(global const float *edges, global float *gaps)
{
    size_t i = get_global_id(0);
    gaps[i] = edges[i + 1] - edges[i];
}

kernel void number(global int *volume, int nx, int ny, int nz)
{
    int at = (get_global_id(2) * ny + get_global_id(1)) * nx + get_global_id(0);
    if (get_global_id(2) < nz)
        volume[at] = at;
}

// Only the data decides whether the far element is written.
kernel void sometimes(global const float *x, global float *pairs)
{
    size_t i = get_global_id(0);
    if (x[i] > 0.5f)
        pairs[2 * i + 1] = x[i];
}

kernel void thin(global const float *full, global float *few)
{
    size_t i = get_global_id(0);
    if (i % 4 == 0)
        few[i / 4] = full[i];
}

kernel void histogram(global const int *samples, global int *bins)
{
    atomic_inc(&bins[samples[get_global_id(0)]]);
}

kernel void reduce(global const float *x, global float *partial, local float *scratch)
{
    int lane = get_local_id(0);
    size_t at = 2 * get_group_id(0) * get_local_size(0) + lane;
    scratch[lane] = x[at] + x[at + get_local_size(0)];
    for (int reach = get_local_size(0) / 2; reach > 0; reach /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lane < reach)
            scratch[lane] += scratch[lane + reach];
    }
    if (lane == 0)
        partial[get_group_id(0)] = scratch[0];
}

kernel void transpose(global const float *square, global float *turned, int across)
{
    local float tile[TILE][TILE + 1];
    int x = get_local_id(0), y = get_local_id(1), left = get_group_id(0) * TILE, top = get_group_id(1) * TILE;
    tile[y][x] = square[(top + y) * across + left + x];
    barrier(CLK_LOCAL_MEM_FENCE);
    turned[(left + y) * across + top + x] = tile[x][y];
}

__attribute__((reqd_work_group_size(48, 1, 1)))
kernel void lanes(global int *lane_numbers)
{
    lane_numbers[get_global_id(0)] = get_local_id(0);
}

kernel void push(global Particle *particles, Particle by, float4 extra, Word word)
{
    particles[get_global_id(0)].place += by.place + extra.xyz + word.real;
}

kernel void vectors(global const float16 *wide, global const float *flat, global float4 *narrow, char local_size)
{
    size_t i = get_global_id(0);
    narrow[i] = wide[i].s0123 + vload4(i, flat) * local_size;
}

kernel void quantise(read_only image2d_t texture, write_only image2d_t levels, sampler_t how)
{
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    write_imageui(levels, at, convert_uint4(256 * read_imagef(texture, how, at)));
}

// Its names are those of a param and a buffer above, with other meanings.
kernel void alone(global int *count, float x)
{
    count[2] = 5 * x;
}
