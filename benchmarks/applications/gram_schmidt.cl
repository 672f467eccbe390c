// QR decomposition of an m x n matrix by modified Gram-Schmidt. Pass k finishes column k of q and row k of r.

kernel void column_norm(global const float *a, global float *r, int m, int n, int k)
{
    if (get_global_id(0) == 0) {
        float sum = 0.0f;
        for (int i = 0; i < m; i++)
            sum += a[i * n + k] * a[i * n + k];
        r[k * n + k] = sqrt(sum);
    }
}

kernel void normalise(global const float *a, global const float *r, global float *q, int m, int n, int k)
{
    int i = get_global_id(0);
    if (i < m)
        q[i * n + k] = a[i * n + k] / r[k * n + k];
}

kernel void project_out(global float *a, global float *r, global const float *q, int m, int n, int k)
{
    int j = get_global_id(0);
    if (j > k && j < n) {
        float along = 0.0f;
        for (int i = 0; i < m; i++)
            along += q[i * n + k] * a[i * n + j];
        r[k * n + j] = along;
        for (int i = 0; i < m; i++)
            a[i * n + j] -= q[i * n + k] * along;
    }
}
