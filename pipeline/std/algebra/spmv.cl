// dst[rows, columns] = a CSR matrix with `entries` stored values, times src[width, columns].
// LANES neighbouring work-items share a row. So that a very long row does not hold up the rest, each `piece` of entries
// that lies within one row is added up beforehand, into `sums`. Nothing is read out of bounds, whatever the data.

#define BAD_INDPTR 1
#define BAD_INDEX 2

#define PARAMETERS                                                                                                     \
    global const SRC *restrict src, global const DATA *restrict data, global const INDEX *restrict indices,           \
        global const OFFSET *restrict indptr, global int *restrict faults, int rows, int columns, int width,           \
        int entries, int piece

#define TERM(at, index) ((DST)data[at] * (DST)src[(int)(index) * columns])

DST sum_of(global const SRC *src, global const DATA *data, global const INDEX *indices, int columns, ulong width,
           int first, int stop, int step, int *fault)
{
    DST sum = 0;
    int at = first;
    // Four terms at a time, whose loads and additions do not wait for each other.
    for (; at + 3 * step < stop; at += 4 * step) {
        ulong a = indices[at], b = indices[at + step], c = indices[at + 2 * step], d = indices[at + 3 * step];
        if ((a < width) & (b < width) & (c < width) & (d < width))
            sum += (TERM(at, a) + TERM(at + step, b)) + (TERM(at + 2 * step, c) + TERM(at + 3 * step, d));
        else
            *fault |= BAD_INDEX;
    }
    for (; at < stop; at += step) {
        ulong index = indices[at];
        if (index < width)
            sum += TERM(at, index);
        else
            *fault |= BAD_INDEX;
    }
    return sum;
}
#define SUM_OF(first, stop, step) sum_of(src + column, data, indices, columns, width, first, stop, step, &fault)

__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void spmv_pieces(PARAMETERS, global DST *restrict sums)
{
    int slot = get_global_id(0), column = slot % columns, fault = 0;
    if (slot / columns >= entries / piece)
        return;
    int first = slot / columns * piece, low = 0, high = rows;
    // Find the first row that starts after the piece does.
    for (int step = 0; step < 32 && low < high; step++) {
        int middle = low + (high - low) / 2;
        if ((long)indptr[middle] <= first)
            low = middle + 1;
        else
            high = middle;
    }
    sums[slot] = (long)indptr[low] >= first + piece ? SUM_OF(first, first + piece, 1) : 0;
    if (fault)
        atomic_or(faults, fault);
}

__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void spmv_rows(PARAMETERS, global const DST *restrict sums, global DST *restrict dst)
{
    local DST shares[ITEMS];
    int item = get_local_id(0), lane = item % LANES, fault = 0;
    int first_output = (get_group_id(0) * (ITEMS / LANES) + item / LANES) * BLOCK;
#pragma unroll 1
    for (int turn = 0; turn < BLOCK; turn++) {
        int output = first_output + turn, row = columns == 1 ? output : output / columns, column = output - row * columns;
        DST sum = 0;
        if (row < rows) {
            ulong start = indptr[row], end = indptr[row + 1];
            if (start > end || end > (ulong)entries || (row == 0 && start != 0)) {
                fault |= BAD_INDPTR;
                start = end = 0;
            }
            int first = start, stop = end;
            if (piece && stop - first >= 2 * piece) {
                int first_piece = (first + piece - 1) / piece, stop_piece = stop / piece;
                sum = SUM_OF(first + lane, first_piece * piece, LANES);
#pragma unroll 4
                for (int whole = first_piece + lane; whole < stop_piece; whole += LANES)
                    sum += sums[whole * columns + column];
                first = stop_piece * piece;
            }
            sum += SUM_OF(first + lane, stop, LANES);
        }
#if LANES > 1
        shares[item] = sum;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lane == 0)
            for (int next = 1; next < LANES; next++)
                sum += shares[item + next];
#endif
        if (lane == 0 && row < rows)
            dst[output] = sum;
    }
    if (fault)
        atomic_or(faults, fault);
}
