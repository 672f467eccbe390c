// Gaussian elimination without pivoting. Pass t clears column t below the diagonal.

kernel void multipliers(global const float *a, global float *m, int n, int t)
{
    int row = t + 1 + get_global_id(0);
    if (row < n)
        m[row * n + t] = a[row * n + t] / a[t * n + t];
}

kernel void eliminate(global float *a, global float *b, global const float *m, int n, int t)
{
    int column = t + get_global_id(0), row = t + 1 + get_global_id(1);
    if (column >= n || row >= n)
        return;
    float factor = m[row * n + t];
    a[row * n + column] -= factor * a[t * n + column];
    if (column == t)
        b[row] -= factor * b[t];
}
