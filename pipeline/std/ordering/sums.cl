// Running sums are kept in the type SUM. With TRUTHS, dst is bool, and the true elements are counted.

typedef SUM sum;

// Only -0 leaves every float as it is.
#if FLOAT_BITS(SUM)
#define NOTHING ((sum)as_float(0x80000000u))
#else
#define NOTHING ((sum)0)
#endif

#if TRUTHS
#define AS_DST(value) ((DST)((value) != 0))
#else
#define AS_DST(value) ((DST)(value))
#endif
#define TERM(value) ((sum)AS_DST(value))
