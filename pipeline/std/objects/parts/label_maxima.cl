void raise_to(volatile global int *entry, int value)
{
    if (value > PEEK(entry))
        atomic_max(entry, value);
}

kernel void label_maxima(global const int *restrict src, global const int *restrict values, volatile global int *dst,
                         int size)
{
    int at = get_global_id(0);
    if (at < size && src[at] > 0 && values[at] > 0)
        raise_to(dst + src[at] - 1, values[at]);
}

// Most elements have an earlier one of their label beside or above them, and need not look at the table.
kernel void label_firsts(global const int *restrict src, volatile global int *dst, int size, int width)
{
    int at = get_global_id(0), label = at < size ? src[at] : 0;
    if (label > 0 && (at == 0 || src[at - 1] != label) && (at < width || src[at - width] != label))
        raise_to(dst + label - 1, size - at);
}
