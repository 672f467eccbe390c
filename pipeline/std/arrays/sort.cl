// The keys lie line by line, where the lines of src and dst run along the sorted axis.

int place_of(int at, int length, int stride)
{
    int line = at / length;
    return (line / stride * length + at % length) * stride + line % stride;
}

kernel void sort_keys(global const SRC *restrict src, global key *restrict keys, int size, int length, int stride)
{
    int at = get_global_id(0);
    if (at < size)
        keys[at] = key_of(src[place_of(at, length, stride)]);
}

kernel void sort_values(global const key *restrict keys, global SRC *restrict dst, int size, int length, int stride)
{
    int at = get_global_id(0);
    if (at < size)
        dst[place_of(at, length, stride)] = value_of(keys[at]);
}
