// Joins two sets of a union-find forest. The higher root comes to point at the lower.

// Each forest shortens its paths in its own way.
int find_root(volatile global int *parents, int node);

// Each retry starts from a lower root.
void unite(volatile global int *parents, int a, int b)
{
    for (;;) {
        a = find_root(parents, a);
        b = find_root(parents, b);
        if (a == b)
            return;
        int high = max(a, b), low = min(a, b);
        a = atomic_cmpxchg(parents + high, high, low);
        if (a == high)
            return;
        b = low;
    }
}
