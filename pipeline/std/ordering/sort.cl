// What the kernels that sort have in common. They sort each line along the middle axis of [planes, length, stride].
// With PLACES they give where each element came from, and equal elements keep their order.

typedef RANK rank; // a key, widened to 32 bits at least
#define LAST_RANK ((rank)-1)

#if PLACES
#define RESULT uint
#else
#define RESULT SRC
#endif

// The hint keeps Intel's compiler from vectorising across work-items, which would double the time of the build.
#define ALONE __attribute__((reqd_work_group_size(1, 1, 1))) __attribute__((vec_type_hint(int4)))

rank rank_of(SRC value)
{
    key ordered = key_of(value);
#if PLACES && FLOAT_BITS(SRC)
    return ordered == SIGN_BIT - 1 ? SIGN_BIT : ordered; // -0 equals 0
#else
    return ordered;
#endif
}

int line_start(int line, int length, int stride)
{
    return stride == 1 ? line * length : line / stride * length * stride + line % stride;
}
