// A node's neighbours are edges[first] to edges[first + count - 1].
typedef struct {
    int first;
    int count;
} Node;

// The nodes that are `level` hops away give level + 1 to the neighbours that have no distance yet.
// Work-items that meet at one neighbour all store the same value.
kernel void expand(global const Node *nodes, global const int *edges, global int *hops,
                   int level, global uchar *grew)
{
    size_t here = get_global_id(0);
    if (hops[here] != level)
        return;
    Node node = nodes[here];
    for (int edge = node.first; edge < node.first + node.count; edge++) {
        if (hops[edges[edge]] < 0) {
            hops[edges[edge]] = level + 1;
            *grew = 1;
        }
    }
}
