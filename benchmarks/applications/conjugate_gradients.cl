// Conjugate gradients for a sparse matrix in CSR form. The scalars stay on the device.
#define GROUP 256

float sum_over_group(float value, local float *partial)
{
    int lane = get_local_id(0);
    partial[lane] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int reach = GROUP / 2; reach > 0; reach /= 2) {
        if (lane < reach)
            partial[lane] += partial[lane + reach];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    return partial[0];
}

kernel void multiply(global const int *starts, global const int *columns, global const float *entries,
                     global const float *p, global float *q, int n)
{
    int row = get_global_id(0);
    if (row < n) {
        float sum = 0.0f;
        for (int at = starts[row]; at < starts[row + 1]; at++)
            sum += entries[at] * p[columns[at]];
        q[row] = sum;
    }
}

kernel void dot_parts(global const float *a, global const float *b, global float *parts, int n)
{
    local float partial[GROUP];
    float sum = 0.0f;
    for (int i = get_global_id(0); i < n; i += get_global_size(0))
        sum += a[i] * b[i];
    sum = sum_over_group(sum, partial);
    if (get_local_id(0) == 0)
        parts[get_group_id(0)] = sum;
}

// One group adds up the GROUP parts of a dot product.
kernel void add_parts(global const float *parts, global float *total)
{
    local float partial[GROUP];
    float sum = sum_over_group(parts[get_local_id(0)], partial);
    if (get_local_id(0) == 0)
        *total = sum;
}

kernel void descend(global float *x, global float *r, global const float *p, global const float *q,
                    global const float *rr, global const float *pq, int n)
{
    int i = get_global_id(0);
    if (i < n) {
        float alpha = *rr / *pq;
        x[i] += alpha * p[i];
        r[i] -= alpha * q[i];
    }
}

kernel void turn(global float *p, global const float *r, global const float *rr, global const float *rr_next, int n)
{
    int i = get_global_id(0);
    if (i < n)
        p[i] = r[i] + *rr_next / *rr * p[i];
}
