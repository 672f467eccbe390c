// A window over an array of up to 5 dimensions. The axes before the last two are seen as one stack of planes.
// `shape` is the array's planes, height and width, and `box` the window's. `before` is how far the window reaches
// before its element, in .s1 and .s2. `stack` has the same three facts for each axis of the stack, in .s012, .s456
// and .s89a. IS_DEEP says whether the stack has more than one axis.

// The array's plane that is plane `member` of the window around `plane`, or -1 for the constant.
int window_plane(int plane, int member, int16 stack, int mode)
{
#if IS_DEEP
    int third = edge_index(plane % stack.s2 + member % stack.s6 - stack.sa, stack.s2, mode);
    plane /= stack.s2;
    member /= stack.s6;
    int second = edge_index(plane % stack.s1 + member % stack.s5 - stack.s9, stack.s1, mode);
    int first = edge_index(plane / stack.s1 + member / stack.s5 - stack.s8, stack.s0, mode);
    return (first | second | third) < 0 ? -1 : (first * stack.s1 + second) * stack.s2 + third;
#else
    return edge_index(plane + member - stack.sa, stack.s2, mode);
#endif
}
