// Connected components, and their measurements.
// Every foreground pixel holds a root: the index of a pixel of its own object. The background holds -1.

kernel void seed(global const float *flat, global const float *threshold, global int *roots)
{
    int pixel = get_global_id(0);
    roots[pixel] = flat[pixel] > threshold[0] ? pixel : -1;
}

// Where two neighbours disagree, link the greater root to the lesser.
kernel void join(global const int *roots, global int *links, global int *changed, int width)
{
    int x = get_global_id(0), y = get_global_id(1), pixel = y * width + x;
    int own = roots[pixel];
    if (own < 0)
        return;
    int neighbours[2] = {x > 0 ? roots[pixel - 1] : -1, y > 0 ? roots[pixel - width] : -1};
    for (int side = 0; side < 2; side++) {
        int other = neighbours[side];
        if (other >= 0 && other != own) {
            atomic_min(links + max(own, other), min(own, other));
            changed[0] = 1;
        }
    }
}

// Follow the links for some hops. Each pass multiplies the distance that a hop covers.
kernel void follow(global const int *links, global int *roots)
{
    int pixel = get_global_id(0), root = links[pixel];
    for (int hop = 0; hop < 8 && root >= 0 && links[root] != root; hop++)
        root = links[root];
    roots[pixel] = root;
}

#define STRIP 32

// A work-item walks down a strip of one column, and reports a whole run of pixels at once.
kernel void count_pixels(global const int *roots, global int *areas, int width, int height)
{
    int x = get_global_id(0), start = get_global_id(1) * STRIP, stop = min(start + STRIP, height);
    for (int y = start, run = 1; y < stop; y++, run++) {
        int root = roots[y * width + x];
        if (y + 1 < stop && roots[(y + 1) * width + x] == root)
            continue;
        if (root >= 0)
            atomic_add(areas + root, run);
        run = 0;
    }
}

// Objects are numbered in reading order. First count the large ones that start in each row,
kernel void count_objects(global const int *areas, global int *starts, int min_area, int width)
{
    int x = get_global_id(0), y = get_global_id(1);
    if (areas[y * width + x] > min_area)
        atomic_inc(starts + y + 1);
}

// then add those counts up,
kernel void add_counts(global int *starts, global int *count, int height)
{
    int total = 0;
    for (int y = 1; y <= height; y++)
        starts[y] = total += starts[y];
    count[0] = total;
}

// and give each row's objects their numbers.
kernel void number_objects(global const int *areas, global const int *starts, global int *numbers, int min_area,
                           int width)
{
    int y = get_global_id(0), number = starts[y], last = starts[y + 1];
    for (int pixel = y * width; number < last; pixel++)
        if (areas[pixel] > min_area)
            numbers[pixel] = ++number;
}

enum { LABEL, AREA, TOP, LEFT, BOTTOM, RIGHT, COLUMNS };

// Fills in an object's row of the table. Its first pixel gives the top, and its outline the other sides.
void measure(global int *row, global const int *roots, int area, int label, int x, int y, int width, int height)
{
    int pixel = y * width + x;
    if (roots[pixel] == pixel) {
        row[LABEL] = label;
        row[AREA] = area;
        row[TOP] = y;
    }
    if (x == 0 || roots[pixel - 1] < 0)
        atomic_min(row + LEFT, x);
    if (x == width - 1 || roots[pixel + 1] < 0)
        atomic_max(row + RIGHT, x);
    if (y == height - 1 || roots[pixel + width] < 0)
        atomic_max(row + BOTTOM, y);
}

// Steps of the golden ratio round the colour wheel keep neighbouring labels apart.
uchar3 colour_of(int label)
{
    float hue = (label * 40503u & 0xffff) * (6.0f / 0x10000);
    float3 pure = clamp((float3)(fabs(hue - 3) - 1, 2 - fabs(hue - 2), 2 - fabs(hue - 4)), 0.0f, 1.0f);
    return convert_uchar3(70 + 185 * pure);
}

kernel void describe(global const int *roots, global const int *areas, global const int *numbers, global int *objects,
                     global uchar *labels, int min_area, int width, int height)
{
    int x = get_global_id(0), y = get_global_id(1), pixel = y * width + x;
    int root = roots[pixel];
    uchar3 colour = 0;
    if (root >= 0 && areas[root] > min_area) {
        int label = numbers[root];
        measure(objects + (size_t)(label - 1) * COLUMNS, roots, areas[root], label, x, y, width, height);
        colour = colour_of(label);
    }
    vstore3(colour, pixel, labels);
}
