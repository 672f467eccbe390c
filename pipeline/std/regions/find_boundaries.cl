enum { THICK, INNER, OUTER };

// Whether an object's element counts as outside another. scikit-image asks if the greatest value around it, the
// background's included, is other than the least label.
bool touches_another(global const SRC *src, int4 grid, SRC background)
{
    SRC least = src[own_index(grid)], most = least;
    for (int step = first_step(grid); step < end_of_steps(grid, grid.w); step++) {
        int other = neighbour(grid, step);
        if (other >= 0) {
            most = src[other] > most ? src[other] : most;
            least = src[other] < least && src[other] != background ? src[other] : least;
        }
    }
    return least != most;
}

kernel void find_boundaries(global const SRC *restrict src, global bool *restrict dst, int4 grid, int connectivity,
                            int mode, SRC background)
{
    int own = own_index(grid);
    SRC label = src[own];
    bool is_boundary = false;
    for (int step = first_step(grid); step < end_of_steps(grid, connectivity); step++) {
        int other = neighbour(grid, step);
        is_boundary |= other >= 0 && src[other] != label;
    }
    if (is_boundary && mode == INNER)
        is_boundary = label != background;
    if (is_boundary && mode == OUTER && label != background)
        is_boundary = touches_another(src, grid, background);
    dst[own] = is_boundary;
}

// A work-item for each element of src and for each crack between them.
kernel void find_cracks(global const SRC *restrict src, global bool *restrict dst, int4 grid)
{
    int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
    SRC label = src[(z / 2 * grid.y + y / 2) * grid.x + x / 2];
    bool is_boundary = false;
    for (int corner = 1; corner < 8; corner++) {
        int row = (z + (corner >> 2)) / 2 * grid.y + (y + (corner >> 1 & 1)) / 2;
        is_boundary |= src[row * grid.x + (x + (corner & 1)) / 2] != label;
    }
    dst[(z * (2 * grid.y - 1) + y) * (2 * grid.x - 1) + x] = is_boundary && (x | y | z) & 1;
}
