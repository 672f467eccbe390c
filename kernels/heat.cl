// One Jacobi step on an n x n plate whose edge is held at its temperature.
kernel void diffuse(global float *src, global float *dst, int n)
{
    int x = get_global_id(0), y = get_global_id(1);
    int at = y * n + x;
    if (x == 0 || y == 0 || x == n - 1 || y == n - 1)
        dst[at] = src[at];
    else
        dst[at] = 0.2f * (src[at] + src[at - 1] + src[at + 1] + src[at - n] + src[at + n]);
}
