// Running sums down the columns of [planes, length, stride]. A work-item takes `span` rows of WIDTH columns.
// The totals of those chunks, and what is carried into each, have the shape [planes, chunks, stride].

typedef struct {
    int start, rows, width, slot;
} strip;

strip own_strip(int planes, int length, int stride, int span, int chunks)
{
    int item = get_global_id(0), across = (stride + WIDTH - 1) / WIDTH;
    int column = item % across * WIDTH, chunk = item / across % chunks, plane = item / across / chunks;
    strip own = {0, 0, 0, 0};
    if (plane < planes) {
        own.start = (plane * length + chunk * span) * stride + column;
        own.rows = min(span, length - chunk * span);
        own.width = min(WIDTH, stride - column);
        own.slot = (plane * chunks + chunk) * stride + column;
    }
    return own;
}

__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void cumsum_column_totals(global const SRC *restrict src, global SUM *restrict totals, int planes, int length,
                                 int stride, int span, int chunks)
{
    strip own = own_strip(planes, length, stride, span, chunks);
    src += own.start;
    if (own.width == 1) {
        sum total = NOTHING;
#pragma unroll 8
        for (int row = 0; row < own.rows; row++)
            total += TERM(src[row * stride]);
        totals[own.slot] = total;
    } else if (WIDTH > 1) {
        for (int column = 0; column < own.width; column++)
            totals[own.slot + column] = NOTHING;
        for (int row = 0; row < own.rows; row++)
            for (int column = 0; column < own.width; column++)
                totals[own.slot + column] += TERM(src[row * stride + column]);
    }
}

__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void cumsum_carries(global const SUM *restrict totals, global SUM *restrict carries, int planes, int stride,
                           int chunks)
{
    int line = get_global_id(0);
    if (line >= planes * stride)
        return;
    int start = line / stride * chunks * stride + line % stride;
    sum carry = NOTHING;
#pragma unroll 8
    for (int chunk = 0; chunk < chunks; chunk++) {
        carries[start + chunk * stride] = carry;
        carry += totals[start + chunk * stride];
    }
}

#define AHEAD 8 // rows that are read before any is written

__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void cumsum_columns(global const SRC *restrict src, global const SUM *restrict carries, global DST *restrict dst,
                           int planes, int length, int stride, int span, int chunks)
{
    strip own = own_strip(planes, length, stride, span, chunks);
    src += own.start;
    dst += own.start;
    if (own.width == 1) {
        sum total = chunks > 1 ? carries[own.slot] : NOTHING;
        int row = 0;
        for (; row + AHEAD <= own.rows; row += AHEAD) {
            sum terms[AHEAD];
#pragma unroll
            for (int k = 0; k < AHEAD; k++)
                terms[k] = TERM(src[(row + k) * stride]);
#pragma unroll
            for (int k = 0; k < AHEAD; k++) {
                total += terms[k];
                dst[(row + k) * stride] = AS_DST(total);
            }
        }
        for (; row < own.rows; row++) {
            total += TERM(src[row * stride]);
            dst[row * stride] = AS_DST(total);
        }
    } else if (WIDTH > 1) {
        sum totals[WIDTH];
        for (int column = 0; column < own.width; column++)
            totals[column] = chunks > 1 ? carries[own.slot + column] : NOTHING;
        for (int row = 0; row < own.rows; row++)
            for (int column = 0; column < own.width; column++) {
                totals[column] += TERM(src[row * stride + column]);
                dst[row * stride + column] = AS_DST(totals[column]);
            }
    }
}
