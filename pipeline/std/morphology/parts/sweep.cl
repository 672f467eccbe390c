// The least value under a footprint, or with GREATEST the greatest under its mirror image. ROWS is 8.
// Down a run, the windows of a strip's elements mostly overlap, so the run is read once for all of them.

// A strip is LANES elements wide. A CPU's compiler would otherwise gather the neighbours of a row one by one.
#if LANES > 1
#define OF_LANES(name) JOIN(name, LANES)
#define LOAD(pointer) OF_LANES(vload)(0, pointer)
#define STORE(value, pointer) OF_LANES(vstore)(value, 0, pointer)
#else
#define OF_LANES(name) name
#define LOAD(pointer) (*(pointer))
#define STORE(value, pointer) (*(pointer) = (value))
#endif
typedef OF_LANES(SRC) pack;

pack better(pack a, pack b)
{
#if FLOAT_BITS(SRC)
    return GREATEST ? fmax(a, b) : fmin(a, b);
#else
    return GREATEST ? max(a, b) : min(a, b);
#endif
}

// Brings best[k] up to date with the `length` elements from LOAD(line + k * width) on, for each k below `rows`, which is at
// most `length`. `shared` is the best of the elements that all of these have.
__attribute__((always_inline))
void take_ends(pack *best, int rows, global const SRC *line, int width, int length, pack shared)
{
    pack found[ROWS];
    found[rows - 1] = shared;
#pragma unroll
    for (int k = ROWS - 2; k >= 0; k--)
        if (k < rows - 1)
            found[k] = better(found[k + 1], LOAD(line + k * width));
    best[0] = better(best[0], found[0]);
    line += (length - 1) * width;
    pack tail = shared;
#pragma unroll
    for (int k = 1; k < ROWS; k++)
        if (k < rows) {
            tail = better(tail, LOAD(line + k * width));
            best[k] = better(best[k], better(found[k], tail));
        }
}

// A run of at least `rows` elements, and fewer than twice as many.
__attribute__((always_inline))
void take_short_run(pack *best, int rows, global const SRC *line, int width, int length)
{
#pragma unroll
    for (int first = 0; first < ROWS; first++)
        if (first % rows == 0) {
            global const SRC *own = line + first * width;
            pack shared = LOAD(own + (rows - 1) * width);
#pragma unroll
            for (int k = 1; k < ROWS / 2; k++)
                if (k < rows && rows + k <= length)
                    shared = better(shared, LOAD(own + (rows - 1 + k) * width));
            take_ends(best + first, rows, own, width, length, shared);
        }
}

// Each element of `blocks` is the best of the `block` elements from there down, which shortens a long run.
__attribute__((always_inline))
void take_long_run(pack *best, global const SRC *line, global const SRC *blocks, int block, int width, int length)
{
    int step = length - ROWS + 1 >= block ? block : 1;
    global const SRC *table = step > 1 ? blocks : line;
    pack shared = LOAD(table + (length - step) * width);
    for (int y = ROWS - 1; y < length - step; y += step)
        shared = better(shared, LOAD(table + y * width));
    take_ends(best, ROWS, line, width, length, shared);
}

// A run that crosses an edge of its plane.
__attribute__((always_inline))
void take_edge_run(pack *best, global const SRC *plane, int top, int x, int length, int4 shape, int mode, SRC cval)
{
    int columns[LANES];
    for (int lane = 0; lane < LANES; lane++)
        columns[lane] = edge_index(x + lane, shape.s2, mode);
    for (int y = 0; y < length + ROWS - 1; y++) {
        int row = edge_index(top + y, shape.s1, mode);
        SRC values[LANES];
#pragma unroll
        for (int lane = 0; lane < LANES; lane++)
            values[lane] = (row | columns[lane]) < 0 ? cval : plane[row * shape.s2 + columns[lane]];
        pack found = LOAD(values);
#pragma unroll
        for (int k = 0; k < ROWS; k++)
            best[k] = (uint)(y - k) < (uint)length ? better(best[k], found) : best[k];
    }
}

kernel void sweep_runs(global const SRC *src, global const SRC *blocks, global SRC *restrict dst,
                       global const int4 *restrict runs, global const int *restrict count, int4 shape, uint across,
                       int4 box, int4 before, int16 stack, int block, int mode, SRC cval)
{
    int height = shape.s1, width = shape.s2;
    Strip strip = own_strip((int4)(shape.s0, height, (width + LANES - 1) / LANES, 0), across);
    if (!strip.exists)
        return;
    int left = strip.x * LANES;
    pack best[ROWS];
#pragma unroll
    for (int k = 0; k < ROWS; k++)
        best[k] = (pack)value_of(GREATEST ? 0 : LAST_KEY); // NaN for a float, which fmin and fmax pass over

    for (int number = 0, total = count[0]; number < total; number++) {
        int4 run = runs[number];
        int length = run.s3;
        int plane = window_plane(strip.plane, GREATEST ? box.s0 - 1 - run.s0 : run.s0, stack, mode);
        int top = strip.y - before.s1 + (GREATEST ? box.s1 - length - run.s1 : run.s1);
        int x = left - before.s2 + (GREATEST ? box.s2 - 1 - run.s2 : run.s2);
#if LANES == 1
        x = edge_index(x, width, mode);
        plane = x < 0 ? -1 : plane;
#endif
        if (plane < 0) {
#pragma unroll
            for (int k = 0; k < ROWS; k++)
                best[k] = better(best[k], (pack)cval);
        } else if ((top | x) < 0 || length + ROWS - 1 > height - top || LANES > width - x)
            take_edge_run(best, src + plane * height * width, top, x, length, shape, mode, cval);
        else {
            int at = (plane * height + top) * width + x;
            if (length >= ROWS)
                take_long_run(best, src + at, blocks + at, block, width, length);
            else if (length >= 4)
                take_short_run(best, 4, src + at, width, length);
            else if (length >= 2)
                take_short_run(best, 2, src + at, width, length);
            else
                take_short_run(best, 1, src + at, width, length);
        }
    }
    dst += (strip.plane * height + strip.y) * width + left;
#pragma unroll
    for (int k = 0; k < ROWS; k++, dst += width) {
        if (strip.y + k >= height)
            break;
        if (LANES <= width - left)
            STORE(best[k], dst);
        else {
            SRC values[LANES];
            STORE(best[k], values);
            for (int lane = 0; lane < width - left; lane++)
                dst[lane] = values[lane];
        }
    }
}
