// Convolves an image that wraps around at its edges with a square of weights, 2 * radius + 1 a side.
// With direction = -1 the weights are mirrored, which makes it a correlation.
kernel void convolve(global const float *src, constant float *weights, global float *dst,
                     int width, int height, int radius, int direction)
{
    int x = get_global_id(0), y = get_global_id(1);
    float sum = 0;
    for (int dy = -radius; dy <= radius; dy++) {
        int row = (y - direction * dy + height) % height;
        for (int dx = -radius; dx <= radius; dx++) {
            int column = x - direction * dx;
            column += column < 0 ? width : column >= width ? -width : 0;
            sum += weights[(dy + radius) * (2 * radius + 1) + dx + radius] * src[row * width + column];
        }
    }
    dst[y * width + x] = sum;
}
