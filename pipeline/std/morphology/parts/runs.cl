// A footprint as runs: unbroken stretches of its columns. `box` is its planes, height and width.
// It is an array of FOOTPRINT if that is defined, else a ball or a whole box.

#ifdef FOOTPRINT
#define SHAPE_PARAMETERS global const FOOTPRINT *footprint
#define SHAPE footprint

int holds(int member, int y, int x, int4 box, SHAPE_PARAMETERS)
{
    return footprint[(member * box.s1 + y) * box.s2 + x] != 0;
}
#else
#define SHAPE_PARAMETERS int16 stack, int is_ball
#define SHAPE stack, is_ball

// Adds (offset / radius)^2 to a sum that is kept as an exact fraction.
ulong2 with_axis(ulong2 sum, int index, int size)
{
    ulong radius = max(size / 2, 1), offset = abs(index - size / 2);
    return (ulong2)(sum.x * radius * radius + offset * offset * sum.y, sum.y * radius * radius);
}

int holds(int member, int y, int x, int4 box, SHAPE_PARAMETERS)
{
    ulong2 sum = with_axis((ulong2)(0, 1), member / stack.s6 / stack.s5, stack.s4);
    sum = with_axis(with_axis(sum, member / stack.s6 % stack.s5, stack.s5), member % stack.s6, stack.s6);
    sum = with_axis(with_axis(sum, x, box.s2), y, box.s1);
    return !is_ball || sum.x <= sum.y;
}
#endif

// Gives `next` plus the number of runs in some columns. If asked, lists each as (plane, top, x, length), from `next` on.
int scan_columns(int first, int end, int4 box, SHAPE_PARAMETERS, global int4 *runs, int next, int lists)
{
    for (int column = first; column < end; column++) {
        int member = column / box.s2, x = column - member * box.s2, length = 0;
        for (int y = 0; y <= box.s1; y++)
            if (y < box.s1 && holds(member, y, x, box, SHAPE))
                length++;
            else if (length) {
                if (lists)
                    runs[next] = (int4)(member, y - length, x, length);
                next++;
                length = 0;
            }
    }
    return next;
}

// One work-group. Each item counts the runs in its share of the columns, and so learns where to list them.
__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void find_runs(global int4 *runs, global int *count, int4 box, SHAPE_PARAMETERS)
{
    local int counts[ITEMS];
    int item = get_local_id(0), columns = box.s0 * box.s2, share = (columns + ITEMS - 1) / ITEMS;
    int first = item * share, end = min(first + share, columns);
    counts[item] = scan_columns(first, end, box, SHAPE, runs, 0, 0);
    barrier(CLK_LOCAL_MEM_FENCE);
    int next = 0;
    for (int other = 0; other < item; other++)
        next += counts[other];
    next = scan_columns(first, end, box, SHAPE, runs, next, 1);
    if (item == ITEMS - 1)
        count[0] = next;
}
