// Blur a picture along each axis, then find its edges. Pixels beyond the border repeat the nearest one.

kernel void blur_rows(global const float *src, global float *dst, int width)
{
    int x = get_global_id(0), y = get_global_id(1);
    global const float *row = src + y * width;
    dst[y * width + x] = 0.25f * row[max(x - 1, 0)] + 0.5f * row[x] + 0.25f * row[min(x + 1, width - 1)];
}

kernel void blur_columns(global const float *src, global float *dst, int width, int height)
{
    int x = get_global_id(0), y = get_global_id(1);
    int above = max(y - 1, 0), below = min(y + 1, height - 1);
    dst[y * width + x] = 0.25f * src[above * width + x] + 0.5f * src[y * width + x] + 0.25f * src[below * width + x];
}

kernel void laplacian(global const float *src, global float *dst, int width, int height)
{
    int x = get_global_id(0), y = get_global_id(1);
    int at = y * width + x;
    float centre = src[at];
    float left = x > 0 ? src[at - 1] : centre, right = x < width - 1 ? src[at + 1] : centre;
    float above = y > 0 ? src[at - width] : centre, below = y < height - 1 ? src[at + width] : centre;
    dst[at] = left + right + above + below - 4.0f * centre;
}
