// The value of src between its elements, with SciPy's edges and roundings. src has NDIM axes.
// ORDER is 0 or 1. Bit `axis` of MOVED is clear for an axis that is only carried along.

// Ties and edges fall as SciPy's only if every coordinate is rounded as its are.
#pragma OPENCL FP_CONTRACT OFF

// Here CONSTANT has no values between the last element and cval, and in WRAP the first and last elements coincide.
enum { GRID_CONSTANT = WRAP + 1, GRID_WRAP };

#define IS_MOVED(axis) (MOVED >> (axis) & 1)
#define IS_BLENDED(axis) (ORDER && IS_MOVED(axis))

// The two elements on either side of a coordinate, as offsets into src or as one of these.
enum { AT_CVAL = -1, ALL_CVAL = -2 };
typedef struct {
    int low, high;
    real fraction;
} Taps;

typedef struct {
    int lengths[NDIM], strides[NDIM], dst_lengths[DST_NDIM];
} Axes;

// A coordinate beyond the ends, brought back to within an element of them.
wide folded(wide at, int length, int mode)
{
    if (mode == NEAREST || mode == GRID_CONSTANT)
        return at;
    if (length == 1)
        return 0;
    wide span = mode == MIRROR || mode == WRAP ? length - 1 : length;
    if (mode == WRAP || mode == GRID_WRAP) {
        wide behind = (mode == WRAP ? 0 : -1) - at;
        wide turns = trunc((at < 0 ? behind : at) / span);
        return at < 0 ? at + span * (turns + 1) : at - span * turns;
    }
    wide period = 2 * span, repeats_edge = mode == REFLECT;
    wide distance = fabs(at);
    if (at > 0 || mode == MIRROR || distance > period)
        distance -= period * trunc(distance / period);
    if (at > 0)
        return distance >= length ? period - distance - repeats_edge : distance;
    if (mode == MIRROR)
        return distance >= span ? period - distance : distance;
    return distance > span ? period - distance : fmax(distance, (wide)1e-15f) - 1;
}

Taps taps_at(wide at, int length, int stride, int mode)
{
    Taps taps = {ALL_CVAL, ALL_CVAL, 0};
    if (!(at >= 0 && at <= length - 1)) {
        if (mode == CONSTANT)
            return taps;
        at = folded(at, length, mode);
    }
    wide below = floor(ORDER ? at : at + 0.5f);
    taps.fraction = at - below;
    int low = clamp(convert_int_sat(below), -2, length), high = low + ORDER;
    if (low < 0 || high >= length) {
        int edge = mode == CONSTANT || mode == WRAP ? MIRROR : mode;
        edge = mode == GRID_CONSTANT ? CONSTANT : mode == GRID_WRAP ? WRAP : edge;
        low = edge_index(low, length, edge);
        high = edge_index(high, length, edge);
    }
    taps.low = low < 0 ? AT_CVAL : low * stride;
    taps.high = high < 0 ? AT_CVAL : high * stride;
    return taps;
}

// Unlike its filters, SciPy's interpolation rounds to the nearest integer, and saturates.
DST rounded(real value)
{
#if FLOAT_BITS(DST)
    return value;
#elif IS_MASK
    return fabs(value) >= 1;
#else
    return JOIN(JOIN(convert_, DST), _sat)(value > 0 ? value + 0.5f : value - 0.5f);
#endif
}

DST interpolated(global const SRC *src, const Taps *taps, real cval)
{
    int least = 0;
#pragma unroll
    for (int axis = 0; axis < NDIM; axis++)
        least = min(least, taps[axis].low);
    if (least == ALL_CVAL)
        return rounded(cval);

    real sum = 0;
#pragma unroll
    for (int corner = 0; corner < (ORDER ? 1 << NDIM : 1); corner++) {
        int at = 0, signs = 0, counts = 1;
#pragma unroll
        for (int axis = 0; axis < NDIM; axis++) {
            int is_high = corner >> (NDIM - 1 - axis) & 1, offset = is_high ? taps[axis].high : taps[axis].low;
            counts &= !is_high || IS_BLENDED(axis);
            at += offset;
            signs |= offset;
        }
        if (!counts)
            continue;
#if IS_COPY
        return signs < 0 ? rounded(cval) : src[at];
#endif
        real value = signs < 0 ? cval : (real)src[at];
#pragma unroll
        for (int axis = 0; axis < NDIM; axis++)
            if (IS_BLENDED(axis)) {
                real low = 1 - taps[axis].fraction, high = sizeof(real) == 4 ? taps[axis].fraction : 1 - low;
                value *= corner >> (NDIM - 1 - axis) & 1 ? high : low;
            }
        sum += value;
    }
    return rounded(sum);
}

// The indices in dst of a strip's first element.
void strip_indices(Strip strip, Axes axes, int *indices)
{
    uint plane = strip.plane;
#pragma unroll
    for (int axis = DST_NDIM - 1; axis >= 0; axis--)
        if (axis >= DST_NDIM - 2)
            indices[axis] = axis == DST_NDIM - 1 ? strip.x : strip.y;
        else {
            indices[axis] = axis ? plane % axes.dst_lengths[axis] : plane;
            plane /= axes.dst_lengths[axis];
        }
}
