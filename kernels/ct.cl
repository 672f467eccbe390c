// Parallel-beam tomography of the square from -1 to 1. There are n pixels a side and n detector bins;
// the views are spread evenly over half a turn.

typedef struct {
    float density, a, b, x, y, degrees;  // a and b are the half axes
} Ellipse;

// The centre of pixel or bin i.
float centre(int i, int n)
{
    return (2 * i + 1) / (float)n - 1;
}

kernel void draw(constant Ellipse *ellipses, int count, global float *phantom, int n)
{
    int column = get_global_id(0), row = get_global_id(1);
    float sum = 0;
    for (int e = 0; e < count; e++) {
        Ellipse shape = ellipses[e];
        float x = centre(column, n) - shape.x, y = -centre(row, n) - shape.y;
        float c = cos(radians(shape.degrees)), s = sin(radians(shape.degrees));
        if (hypot((x * c + y * s) / shape.a, (y * c - x * s) / shape.b) <= 1)
            sum += shape.density;
    }
    phantom[row * n + column] = sum;
}

// The scanner: the exact integral of density along each ray.
kernel void project(constant Ellipse *ellipses, int count, global float *sinogram, int n, int views)
{
    int bin = get_global_id(0), view = get_global_id(1);
    float angle = M_PI_F * view / views, sum = 0;
    for (int e = 0; e < count; e++) {
        Ellipse shape = ellipses[e];
        float turn = angle - radians(shape.degrees);
        float half_width = hypot(shape.a * cos(turn), shape.b * sin(turn));
        float miss = (centre(bin, n) - shape.x * cos(angle) - shape.y * sin(angle)) / half_width;
        sum += shape.density * 2 * shape.a * shape.b / half_width * sqrt(fmax(1 - miss * miss, 0));
    }
    sinogram[view * n + bin] = sum;
}

// Convolves each view with the band-limited ramp filter, whose taps at even distances are zero.
kernel void ramp(global const float *sinogram, global float *filtered, int n)
{
    int bin = get_global_id(0), view = get_global_id(1);
    float sum = 0.25f * sinogram[view * n + bin];
    for (int other = 1 - bin % 2; other < n; other += 2) {
        float distance = M_PI_F * (other - bin);
        sum -= sinogram[view * n + other] / (distance * distance);
    }
    filtered[view * n + bin] = sum * n / 2;
}

// Smears each view back across the circle that every view sees.
kernel void back_project(global const float *filtered, global const float2 *directions, global float *slice,
                         int n, int views)
{
    int column = get_global_id(0), row = get_global_id(1);
    float middle = (n - 1) / 2.0f, sum = 0;
    float2 place = (float2)(column - middle, middle - row);
    if (dot(place, place) < middle * middle) {
        for (int view = 0; view < views; view++) {
            float position = middle + dot(place, directions[view]);
            int bin = clamp((int)position, 0, n - 2);
            sum += mix(filtered[view * n + bin], filtered[view * n + bin + 1], position - bin);
        }
    }
    slice[row * n + column] = sum * M_PI_F / views;
}
