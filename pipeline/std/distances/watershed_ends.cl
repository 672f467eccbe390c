// The watershed's first and last kernels, which alone depend on the caller's types.

kernel void survey(global const SRC *restrict src, global const DST *restrict markers,
#ifdef MASK
                   global const MASK *restrict mask,
#endif
                   global height *restrict heights, global uchar *restrict roles, int4 grid)
{
    int own = own_index(grid);
    heights[own] = key_of(src[own] == 0 ? 0 : src[own]);  // -0.0 has a key of its own
    uchar role = markers[own] != 0 ? MARKER : FREE;
#ifdef MASK
    role = mask[own] != 0 ? role : MASKED;
#endif
    roles[own] = role;
}

// Where no marker reaches, the root is an element with no label.
kernel void paint(global const DST *restrict markers, global const uchar *restrict roles, volatile global int *parents,
                  global DST *restrict dst, int4 grid)
{
    int own = own_index(grid);
    dst[own] = roles[own] == MASKED ? 0 : markers[find_root(parents, own)];
}
