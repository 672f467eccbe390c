// Give each point the label of its nearest centre, and count the points whose label changes.
kernel void assign(global const float2 *points, constant float2 *centres, int k,
                   global int *labels, global int *moved)
{
    size_t point = get_global_id(0);
    int nearest = 0;
    float least = INFINITY;
    for (int centre = 0; centre < k; centre++) {
        float2 gap = points[point] - centres[centre];
        float squared = dot(gap, gap);
        if (squared < least) {
            least = squared;
            nearest = centre;
        }
    }
    if (labels[point] != nearest) {
        labels[point] = nearest;
        atomic_inc(moved);
    }
}
