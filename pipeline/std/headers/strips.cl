// An array is seen as [planes, height, width]. A work-item makes a strip of it: ROWS elements, one below the other.
// A work-group takes a patch of strips, so that what they read is near in memory.

typedef struct {
    int plane, y, x, exists;
} Strip;

// The work-item's strip. `across` is how many work-groups span the width.
Strip own_strip(int4 shape, uint across)
{
    uint band = (uint)get_group_id(0) / across, down = (shape.s1 + ROWS - 1) / (uint)ROWS;
    uint number = band * get_local_size(1) + get_local_id(1), plane = number / down;
    Strip strip;
    strip.x = ((uint)get_group_id(0) - band * across) * get_local_size(0) + get_local_id(0);
    strip.y = (number - plane * down) * ROWS;
    strip.plane = plane;
    strip.exists = plane < shape.s0 && strip.x < shape.s2;
    return strip;
}
