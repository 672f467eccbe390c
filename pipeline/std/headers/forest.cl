// Union-find over a grid's elements, with one more set: the sink. Which root a set gets does not depend on timing:
// it is the sink, or else the lowest of the roots that were united.

// A parent of DRAINED puts an element in the sink from the start, and is never rewritten.
enum { SINK = -1, DRAINED = -2 };

// Halves the path on the way. A stale parent is still an ancestor.
int find_root(volatile global int *parents, int node)
{
    while (node >= 0) {
        int parent = PEEK(parents + node);
        if (parent == node || parent < 0)
            return max(parent, (int)SINK);
        int grandparent = max(PEEK(parents + parent), (int)SINK);
        if (grandparent == parent)
            return parent;
        POKE(parents + node, grandparent);
        node = grandparent;
    }
    return SINK;
}
