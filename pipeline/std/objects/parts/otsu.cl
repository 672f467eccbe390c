// What both forms of Otsu's method share. They round as scikit-image does, since neighbouring cuts are often
// within rounding of each other.

#pragma OPENCL FP_CONTRACT OFF

// The first cut that has the greatest variance, where each work-item brings the best of its own stretch.
int best_cut(local wide *variances, local int *cuts, wide variance, int cut)
{
    variances[get_local_id(0)] = variance;
    cuts[get_local_id(0)] = cut;
    barrier(CLK_LOCAL_MEM_FENCE);
    int best = 0;
    for (int item = 1; item < ITEMS; item++)
        best = variances[item] > variances[best] ? item : best;
    return cuts[best];
}
