// What real kernels do, and what a runtime that misjudges its processor gets wrong. trial_child.py has the answers.

// Wide vectors pass through the built-in library, which must agree with the compiler on their registers.
kernel void vector_maths(global const float *x, global float *y) {
  size_t i = get_global_id(0);
  float16 wide = vload16(i, x);
  float16 sum = exp(wide) + sin(wide) * sqrt(wide + 1) + pow(wide + 1, 1.5f) + floor(4 * wide);
  sum.lo += clamp(log(wide.lo + 1), 0.1f, 0.5f) + convert_float8(convert_int8_sat(wide.lo * 8));
  sum.s0123 += dot(wide.s0123, wide.s4567);
  vstore16(sum, i, y);
}

// The compiler vectorises this across work-items.
kernel void scalar_maths(global const float *x, global float *y) {
  int i = get_global_id(0), last = get_global_size(0) - 1;
  float sum = 0;
  for (int k = -2; k <= 2; k++) sum += exp(-0.5f * k * k) * hypot(x[clamp(i + k, 0, last)], 1.0f);
  y[i] = x[i] > 0.5f ? sum : -sum;
}

// Each group's running sums, by a loop with barriers that ends in a break.
kernel void group_scan(global const float *x, global float *y) {
  local int sums[64];
  local int total;
  int own = get_local_id(0), value = 100 * x[get_global_id(0)];
  if (own == 0) total = 0;
  sums[own] = value;
  barrier(CLK_LOCAL_MEM_FENCE);
  atomic_add(&total, value);
  for (int step = 1;; step *= 2) {
    int before = own >= step ? sums[own - step] : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    sums[own] += before;
    if (2 * step >= get_local_size(0)) break;
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  y[get_global_id(0)] = sums[own] + total;
}
