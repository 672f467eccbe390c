// As in SciPy, integers wrap around, and a mask gives where the two differ.
kernel void top_hat(global const SRC *restrict src, global const SRC *restrict opened, global DST *restrict dst, int size)
{
    int at = get_global_id(0);
    if (at < size)
        dst[at] = IS_MASK ? src[at] != opened[at] : (DST)src[at] - (DST)opened[at];
}
