// For kernels with a work-item for each element. `grid` holds the width, the height, the depth, and the number of
// dimensions that count. Axis 0 is x.

// The steps to an element's neighbours, in an order that makes each neighbourhood one stretch. Even ones lead back.
constant int STEPS[26][3] = {
    {0, 0, -1},   {0, 0, 1},  {0, -1, 0},  {0, 1, 0},  {-1, 0, 0},  {1, 0, 0},
    {-1, -1, 0},  {1, 1, 0},  {1, -1, 0},  {-1, 1, 0},
    {-1, 0, -1},  {1, 0, 1},  {1, 0, -1},  {-1, 0, 1}, {0, -1, -1}, {0, 1, 1},  {0, 1, -1}, {0, -1, 1},
    {-1, -1, -1}, {1, 1, 1},  {1, -1, -1}, {-1, 1, 1}, {-1, 1, -1}, {1, -1, 1}, {1, 1, -1}, {-1, -1, 1},
};
enum { STEP_LEFT = 4, STEP_RIGHT = 5 };

int first_step(int4 grid)
{
    return 6 - 2 * grid.w;
}

int end_of_steps(int4 grid, int connectivity)
{
    return connectivity == 1 ? 6 : grid.w == 2 ? 10 : connectivity == 2 ? 18 : 26;
}

int own_index(int4 grid)
{
    return ((int)get_global_id(2) * grid.y + (int)get_global_id(1)) * grid.x + (int)get_global_id(0);
}

bool stays_inside(int4 grid, int x, int y, int z, int step)
{
    int dx = STEPS[step][0], dy = STEPS[step][1], dz = STEPS[step][2];
    uint width = grid.x, height = grid.y, depth = grid.z;
    return ((uint)(x + dx) < width) & ((uint)(y + dy) < height) & ((uint)(z + dz) < depth);
}

// A CPU reads src[own + step_offset(...)] as a vector, but must gather src[neighbour(...)].
int step_offset(int4 grid, int step)
{
    return (STEPS[step][2] * grid.y + STEPS[step][1]) * grid.x + STEPS[step][0];
}

bool has_neighbour(int4 grid, int step)
{
    return stays_inside(grid, get_global_id(0), get_global_id(1), get_global_id(2), step);
}

// The index of the element that a step leads to, or -1 beyond the edge.
int neighbour_of(int4 grid, int x, int y, int z, int step)
{
    return stays_inside(grid, x, y, z, step) ? (z * grid.y + y) * grid.x + x + step_offset(grid, step) : -1;
}

int neighbour(int4 grid, int step)
{
    return neighbour_of(grid, get_global_id(0), get_global_id(1), get_global_id(2), step);
}

// Whether the element is in the outermost `layers`.
bool is_near_edge(int4 grid, int layers)
{
    int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
    return min(x, grid.x - 1 - x) < layers || (grid.w > 1 && min(y, grid.y - 1 - y) < layers)
           || (grid.w > 2 && min(z, grid.z - 1 - z) < layers);
}

// The line along an axis on which a work-item lies. `place` is the work-item's id along it.
typedef struct {
    int place, length, stride, plane, offset;
} GridLine;

GridLine own_line(int4 grid, int axis)
{
    int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
    GridLine line;
    line.place = axis == 0 ? x : axis == 1 ? y : z;
    line.length = axis == 0 ? grid.x : axis == 1 ? grid.y : grid.z;
    line.stride = axis == 0 ? 1 : axis == 1 ? grid.x : grid.x * grid.y;
    line.plane = axis == 0 ? z * grid.y + y : axis == 1 ? z : 0;
    line.offset = axis == 0 ? 0 : axis == 1 ? x : y * grid.x + x;
    return line;
}

// The index of a line's first element, in an array that has `length` elements along the axis.
int line_start(GridLine line, int length)
{
    return line.plane * length * line.stride + line.offset;
}
