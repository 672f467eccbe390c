// What the library's kernels share. SRC and DST are the element types of `src` and `dst`.
// ITEMS is the size of a work-group, a power of two that the device allows.

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

// A buffer of bool holds bytes, which OpenCL's own bool need not be.
#undef bool
#define bool uchar

#define JOIN_EXPANDED(a, b) a##b
#define JOIN(a, b) JOIN_EXPANDED(a, b)

// The width of a float type, or 0 for an integer type. It works in #if.
#define FLOAT_BITS(type) JOIN(FLOAT_BITS_, type)
#define FLOAT_BITS_float 32
#define FLOAT_BITS_double 64

// An integer is never NaN, and compilers warn if it is compared with itself.
#define IS_NAN(value) isnan((float)(value))

// The most precise float that the device has.
#ifdef cl_khr_fp64
typedef double wide;
#else
typedef float wide;
#endif

// SciPy adds up in double. A float result does not need that.
#if defined(cl_khr_fp64) && FLOAT_BITS(DST) != 32
typedef double real;
#else
typedef float real;
#endif

// SciPy truncates a result for an integer type, and lets it wrap around.
#if FLOAT_BITS(DST)
#define TO_DST(value) ((DST)(value))
#else
#define IS_ULONG (sizeof(DST) == 8 && (DST)-1 > 0)
#define TO_DST(value) (IS_ULONG && (value) > 0 ? (DST)convert_ulong_sat(value) : (DST)convert_long_sat(value))
#endif
