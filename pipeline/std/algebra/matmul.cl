// dst[rows, columns] = src[rows, depth] times other[depth, columns], for each layer of a stack.
// The stack has 4 axes of `layers`, and each operand has its steps along them, which are 0 where it is broadcast.

#define PRODUCT_PARAMETERS int rows, int columns, int depth, int4 layers, int4 src_steps, int4 other_steps

int layer_start(int layer, int4 layers, int4 steps)
{
    if (layer < layers.w)
        return layer * steps.w;
    int start = layer % layers.w * steps.w;
    layer /= layers.w;
    start += layer % layers.z * steps.z;
    layer /= layers.z;
    return start + layer % layers.y * steps.y + layer / layers.y * steps.x;
}
