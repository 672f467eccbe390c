/* The types and macros that the OpenCL C specification predefines. libclang declares the built-in
 * functions itself, and prelude.py adds the families of names that follow a pattern.
 * Where the specification leaves a constant's value to the vendor, any distinct value serves. Such a
 * constant is an enumerator here, which tells the analyses not to believe its value. */

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
typedef __INTPTR_TYPE__ intptr_t;
typedef __UINTPTR_TYPE__ uintptr_t;
typedef uint cl_mem_fence_flags;

#define __OPENCL_VERSION__ __OPENCL_C_VERSION__
#define __IMAGE_SUPPORT__ 1
#define __opencl_c_int64 1
#define NULL ((void *)0)
#define __kernel_exec(size, type) \
    __kernel __attribute__((work_group_size_hint(size, 1, 1))) __attribute__((vec_type_hint(type)))
#define kernel_exec(size, type) __kernel_exec(size, type)

/* libclang offers a group of built-in functions only where its macro is defined. */
#if __OPENCL_C_VERSION__ != 200
#define __opencl_c_named_address_space_builtins 1
#endif
#if __OPENCL_C_VERSION__ >= 200
#define __opencl_c_atomic_scope_device 1
#define __opencl_c_atomic_scope_all_devices 1
#define __opencl_c_work_group_collective_functions 1
#endif
#if __OPENCL_C_VERSION__ == 200
#define __opencl_c_atomic_order_acq_rel 1
#define __opencl_c_atomic_order_seq_cst 1
#define __opencl_c_device_enqueue 1
#define __opencl_c_generic_address_space 1
#define __opencl_c_images 1
#define __opencl_c_pipes 1
#define __opencl_c_program_scope_global_variables 1
#define __opencl_c_read_write_images 1
#endif
#if defined(cl_khr_subgroups) || defined(cl_intel_subgroups)
#define __opencl_subgroup_builtins 1
#endif

#if __OPENCL_C_VERSION__ >= 120
int printf(__constant const char *format, ...);
#endif

#define CHAR_BIT 8
#define CHAR_MAX 127
#define CHAR_MIN (-127 - 1)
#define SCHAR_MAX 127
#define SCHAR_MIN (-127 - 1)
#define UCHAR_MAX 255
#define SHRT_MAX 32767
#define SHRT_MIN (-32767 - 1)
#define USHRT_MAX 65535
#define INT_MAX 2147483647
#define INT_MIN (-2147483647 - 1)
#define UINT_MAX 0xffffffff
#define LONG_MAX 0x7fffffffffffffffL
#define LONG_MIN (-0x7fffffffffffffffL - 1)
#define ULONG_MAX 0xffffffffffffffffUL

#define MAXFLOAT FLT_MAX
#define HUGE_VALF (__builtin_inff())
#define HUGE_VAL (__builtin_inf())
#define INFINITY (__builtin_inff())
#define NAN (__builtin_nanf("0x0")) /* the lowering knows it by this spelling, since vendors' bits differ */
enum {
    FP_ILOGB0 = INT_MIN,
    FP_ILOGBNAN = INT_MAX
};

enum {
    CLK_LOCAL_MEM_FENCE = 1,
    CLK_GLOBAL_MEM_FENCE = 2,
    CLK_IMAGE_MEM_FENCE = 4
};

enum {
    CLK_NORMALIZED_COORDS_FALSE = 0,
    CLK_NORMALIZED_COORDS_TRUE = 1,
    CLK_ADDRESS_NONE = 0,
    CLK_ADDRESS_CLAMP_TO_EDGE = 2,
    CLK_ADDRESS_CLAMP = 4,
    CLK_ADDRESS_REPEAT = 6,
    CLK_ADDRESS_MIRRORED_REPEAT = 8,
    CLK_FILTER_NEAREST = 16,
    CLK_FILTER_LINEAR = 32
};

#if __OPENCL_C_VERSION__ >= 200
typedef enum memory_scope {
    memory_scope_work_item,
    memory_scope_work_group,
    memory_scope_device,
    memory_scope_all_svm_devices,
    memory_scope_all_devices = memory_scope_all_svm_devices,
    memory_scope_sub_group
} memory_scope;

typedef enum memory_order {
    memory_order_relaxed,
    memory_order_acquire = 2,
    memory_order_release,
    memory_order_acq_rel,
    memory_order_seq_cst
} memory_order;

#define ATOMIC_VAR_INIT(value) (value)
#define ATOMIC_FLAG_INIT 0

typedef int kernel_enqueue_flags_t;
typedef int clk_profiling_info;
typedef struct {
    uint dimensions;
    size_t offset[3], global_size[3], local_size[3];
} ndrange_t;

enum {
    CL_COMPLETE = 0,
    CL_RUNNING = 1,
    CL_SUBMITTED = 2,
    CL_QUEUED = 3,
    CLK_SUCCESS = 0,
    CLK_ENQUEUE_FAILURE = -101,
    CLK_INVALID_QUEUE = -102,
    CLK_INVALID_NDRANGE = -160,
    CLK_INVALID_EVENT_WAIT_LIST = -57,
    CLK_DEVICE_QUEUE_FULL = -161,
    CLK_INVALID_ARG_SIZE = -51,
    CLK_EVENT_ALLOCATION_FAILURE = -100,
    CLK_OUT_OF_RESOURCES = -5,
    CLK_ENQUEUE_FLAGS_NO_WAIT = 0,
    CLK_ENQUEUE_FLAGS_WAIT_KERNEL = 1,
    CLK_ENQUEUE_FLAGS_WAIT_WORK_GROUP = 2,
    CLK_PROFILING_COMMAND_EXEC_TIME = 1
};
#define CLK_NULL_QUEUE 0
#define CLK_NULL_EVENT (__builtin_astype((void *)ULONG_MAX, clk_event_t))
#define CLK_NULL_RESERVE_ID (__builtin_astype((void *)ULONG_MAX, reserve_id_t))
#endif
