// The source of scale.spv (SPIR-V) and scale.bc (SPIR), which Debian 12's clang-14 and llvm-spirv-14 made:
//
//   clang-14 -c -cl-std=CL1.2 -cl-kernel-arg-info -target spir64 -O0 -emit-llvm scale.cl -o scale.bc
//   llvm-spirv-14 --spirv-max-version=1.0 scale.bc -o scale.spv
kernel void scale(global const float *x, global float *y, float factor)
{
    size_t i = get_global_id(0);
    y[i] = factor * x[i];
}
