// Breadth-first search, one level in each pass. The edges of node v are edges[starts[v]] up to edges[starts[v + 1]].

kernel void expand(global const int *starts, global const int *edges, global uchar *frontier, global uchar *reached,
                   global const uchar *visited, global int *distance, int n)
{
    int node = get_global_id(0);
    if (node < n && frontier[node]) {
        frontier[node] = 0;
        for (int e = starts[node]; e < starts[node + 1]; e++) {
            int neighbour = edges[e];
            if (!visited[neighbour]) {
                distance[neighbour] = distance[node] + 1;
                reached[neighbour] = 1;
            }
        }
    }
}

kernel void advance(global uchar *frontier, global uchar *reached, global uchar *visited, global int *more, int n)
{
    int node = get_global_id(0);
    if (node < n && reached[node]) {
        frontier[node] = 1;
        visited[node] = 1;
        reached[node] = 0;
        *more = 1;
    }
}
