// Speckle-reducing anisotropic diffusion of an ultrasound picture, which is held as exp(grey / 255) meanwhile.
#define GROUP 256

kernel void expand_greys(global float *image, int count)
{
    int at = get_global_id(0);
    if (at < count)
        image[at] = exp(image[at] / 255.0f);
}

kernel void prepare(global const float *image, global float2 *moments, int count)
{
    int at = get_global_id(0);
    if (at < count)
        moments[at] = (float2)(image[at], image[at] * image[at]);
}

// Each group adds up its share of `terms`.
kernel void reduce(global const float2 *terms, global float2 *sums, int count)
{
    local float2 partial[GROUP];
    int lane = get_local_id(0);
    float2 sum = 0.0f;
    for (int at = get_global_id(0); at < count; at += get_global_size(0))
        sum += terms[at];
    partial[lane] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);

    for (int reach = GROUP / 2; reach > 0; reach /= 2) {
        if (lane < reach)
            partial[lane] += partial[lane + reach];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (lane == 0)
        sums[get_group_id(0)] = partial[0];
}

// `speckle` is the picture's variance over its squared mean.
kernel void coefficients(global const float *image, global float *north, global float *south, global float *west,
                         global float *east, global float *c, int rows, int columns, float speckle)
{
    int at = get_global_id(0);
    if (at >= rows * columns)
        return;
    int row = at / columns, column = at % columns;
    float centre = image[at];
    float n = image[max(row - 1, 0) * columns + column] - centre;
    float s = image[min(row + 1, rows - 1) * columns + column] - centre;
    float w = image[row * columns + max(column - 1, 0)] - centre;
    float e = image[row * columns + min(column + 1, columns - 1)] - centre;

    float gradient = (n * n + s * s + w * w + e * e) / (centre * centre);
    float laplacian = (n + s + w + e) / centre;
    float scale = 1.0f + 0.25f * laplacian;
    float variation = (0.5f * gradient - laplacian * laplacian / 16.0f) / (scale * scale);
    float excess = (variation - speckle) / (speckle * (1.0f + speckle));

    north[at] = n;
    south[at] = s;
    west[at] = w;
    east[at] = e;
    c[at] = clamp(1.0f / (1.0f + excess), 0.0f, 1.0f);
}

kernel void diffuse(global float *image, global const float *north, global const float *south,
                    global const float *west, global const float *east, global const float *c, int rows, int columns,
                    float rate)
{
    int at = get_global_id(0);
    if (at >= rows * columns)
        return;
    int row = at / columns, column = at % columns;
    float below = c[min(row + 1, rows - 1) * columns + column];
    float right = c[row * columns + min(column + 1, columns - 1)];
    float divergence = c[at] * north[at] + below * south[at] + c[at] * west[at] + right * east[at];
    image[at] += 0.25f * rate * divergence;
}

kernel void compress_greys(global float *image, int count)
{
    int at = get_global_id(0);
    if (at < count)
        image[at] = log(image[at]) * 255.0f;
}
