// Unsigned keys that have the order of SRC's values, with NaN last.

#define KEY_char uchar
#define KEY_uchar uchar
#define KEY_short ushort
#define KEY_ushort ushort
#define KEY_int uint
#define KEY_uint uint
#define KEY_float uint
#define KEY_long ulong
#define KEY_ulong ulong
#define KEY_double ulong

#define KEY JOIN(KEY_, SRC)
typedef KEY key;

#define LAST_KEY ((key)-1)
#define SIGN_BIT ((key)1 << (8 * sizeof(key) - 1))

key key_of(SRC value)
{
    key bits = JOIN(as_, KEY)(value);
#if FLOAT_BITS(SRC)
    key negative = -(bits >> (8 * sizeof(key) - 1)), missing = -(key)(value != value);
    return (bits ^ (negative | SIGN_BIT)) | missing;
#else
    return (SRC)-1 < 0 ? bits ^ SIGN_BIT : bits;
#endif
}

SRC value_of(key ordered)
{
#if FLOAT_BITS(SRC)
    key bits = ordered & SIGN_BIT ? ordered ^ SIGN_BIT : ~ordered;
#else
    key bits = (SRC)-1 < 0 ? ordered ^ SIGN_BIT : ordered;
#endif
    return JOIN(as_, SRC)(bits);
}
