#include "broken.h"

kernel void blur(global float *dst) {
    int i = get_global_id(0)
    dst[i] = RADIUS;
}
