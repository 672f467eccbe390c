// A node's neighbours are edges[first] to edges[first + count - 1].
typedef struct {
    int first;
    int count;
} Node;

// The nodes that are `level` hops away give level + 1 to the neighbours that have no distance yet.
// Others may be writing the distance that a work-item reads, so every access to one is atomic.
kernel void expand(global const Node *nodes, global const int *edges, global int *hops,
                   int level, global uchar *grew)
{
    size_t here = get_global_id(0);
    if (atomic_or(&hops[here], 0) != level)
        return;
    Node node = nodes[here];
    for (int edge = node.first; edge < node.first + node.count; edge++) {
        if (atomic_cmpxchg(&hops[edges[edge]], -1, level + 1) == -1) {
            *grew = 1;
        }
    }
}
