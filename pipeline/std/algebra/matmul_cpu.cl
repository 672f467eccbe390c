// Products on a CPU, where a work-item is a thread's share of the work, and keeps its sums in vectors of LANES.

#define DSTS JOIN(DST, LANES)
#define LOADED(pointer) JOIN(convert_, DSTS)(JOIN(vload, LANES)(0, pointer))
#define STORE(value, pointer) JOIN(vstore, LANES)(value, 0, pointer)
#define PANEL (2 * LANES) // columns
#define STRIP 6           // rows; with two vectors for each, they leave 4 of 16 registers for the operands

// `panels` has the shape [layers of other, ceil(columns / PANEL), depth, PANEL]. A work-item copies PACKED rows.
__attribute__((reqd_work_group_size(1, 1, 1)))
kernel void matmul_pack(global const OTHER *restrict other, global DST *restrict panels, int columns, int depth)
{
    int bands = (depth + PACKED - 1) / PACKED, across = (columns + PANEL - 1) / PANEL;
    int layer = get_global_id(0) / bands, first = get_global_id(0) % bands * PACKED;
    for (int panel = 0; panel < across; panel++)
        for (int k = first; k < min(first + PACKED, depth); k++) {
            global const OTHER *from = other + (layer * depth + k) * columns + panel * PANEL;
            global DST *to = panels + (((long)layer * across + panel) * depth + k) * PANEL;
            if ((panel + 1) * PANEL <= columns) {
                STORE(LOADED(from), to);
                STORE(LOADED(from + LANES), to + LANES);
            } else
                for (int column = 0; column < PANEL; column++)
                    to[column] = panel * PANEL + column < columns ? (DST)from[column] : (DST)0;
        }
}

// A work-item makes BLOCK rows of one panel. `other_steps` count whole layers.
__attribute__((reqd_work_group_size(1, 1, 1)))
kernel void matmul_panels(global const SRC *restrict src, global const DST *restrict panels, global DST *restrict dst,
                          PRODUCT_PARAMETERS)
{
    int across = (columns + PANEL - 1) / PANEL, down = (rows + BLOCK - 1) / BLOCK, item = get_global_id(0);
    int panel = item % across, first = item / across % down * BLOCK, layer = item / across / down;
    int width = min(PANEL, columns - panel * PANEL);
    src += layer_start(layer, layers, src_steps);
    panels += ((long)layer_start(layer, layers, other_steps) * across + panel) * depth * PANEL;
    dst += layer * rows * columns + panel * PANEL;
    for (int top = first; top < min(first + BLOCK, rows); top += STRIP) {
        long starts[STRIP];
        DSTS sums[STRIP][2];
#pragma unroll
        for (int row = 0; row < STRIP; row++) {
            starts[row] = min(top + row, rows - 1) * depth;
            sums[row][0] = sums[row][1] = 0;
        }
        for (long k = 0; k < depth; k++) {
            DSTS near = LOADED(panels + k * PANEL), far = LOADED(panels + k * PANEL + LANES);
#pragma unroll
            for (int row = 0; row < STRIP; row++) {
                DST factor = src[starts[row] + k];
                sums[row][0] += factor * near;
                sums[row][1] += factor * far;
            }
        }
#pragma unroll
        for (int row = 0; row < STRIP; row++) {
            global DST *to = dst + min(top + row, rows - 1) * columns;
            if (width == PANEL) {
                STORE(sums[row][0], to);
                STORE(sums[row][1], to + LANES);
            } else {
                DST made[PANEL];
                STORE(sums[row][0], made);
                STORE(sums[row][1], made + LANES);
                for (int column = 0; column < width; column++)
                    to[column] = made[column];
            }
        }
    }
}

// For one column. A work-item makes BLOCK results.
__attribute__((reqd_work_group_size(1, 1, 1)))
kernel void matmul_dots(global const SRC *restrict src, global const OTHER *restrict other, global DST *restrict dst,
                        PRODUCT_PARAMETERS, int size)
{
    int first = get_global_id(0) * BLOCK;
    for (int output = first; output < min(first + BLOCK, size); output++) {
        global const SRC *left = src + layer_start(output / rows, layers, src_steps) + output % rows * depth;
        global const OTHER *right = other + layer_start(output / rows, layers, other_steps);
        DST sum = 0;
        int k = 0;
        if (depth >= PANEL) {
            DSTS near = 0, far = 0;
            for (; k + PANEL <= depth; k += PANEL) {
                near += LOADED(left + k) * LOADED(right + k);
                far += LOADED(left + k + LANES) * LOADED(right + k + LANES);
            }
            DST shares[LANES];
            STORE(near + far, shares);
            for (int lane = 0; lane < LANES; lane++)
                sum += shares[lane];
        }
        for (; k < depth; k++)
            sum += (DST)left[k] * (DST)right[k];
        dst[output] = sum;
    }
}

// For too few rows to be worth packing. A work-item makes SWEPT columns of a layer, and reads `other` row by row.
__attribute__((reqd_work_group_size(1, 1, 1)))
kernel void matmul_sweep(global const SRC *restrict src, global const OTHER *restrict other, global DST *restrict dst,
                         PRODUCT_PARAMETERS)
{
    int across = (columns + SWEPT - 1) / SWEPT, layer = get_global_id(0) / across;
    int left = get_global_id(0) % across * SWEPT, width = min(SWEPT, columns - left), whole = width / LANES * LANES;
    src += layer_start(layer, layers, src_steps);
    other += layer_start(layer, layers, other_steps) + left;
    dst += layer * rows * columns + left;
    for (int row = 0; row < rows; row++) {
        global DST *sums = dst + row * columns;
        for (int column = 0; column < whole; column += LANES)
            STORE((DSTS)0, sums + column);
        for (int k = 0; k < (whole ? depth : 0); k++) {
            DST factor = src[row * depth + k];
            for (int column = 0; column < whole; column += LANES)
                STORE(LOADED(sums + column) + factor * LOADED(other + k * columns + column), sums + column);
        }
        for (int column = whole; column < width; column++) {
            DST sum = 0;
            for (int k = 0; k < depth; k++)
                sum += (DST)src[row * depth + k] * (DST)other[k * columns + column];
            sums[column] = sum;
        }
    }
}
