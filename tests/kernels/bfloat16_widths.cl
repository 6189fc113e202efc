#include <l0py/bfloat16.h>

// `out` holds the sums, then the differences, the products and the quotients.
#define WIDTH_KERNELS(N, T, F)                                                              \
    kernel void arithmetic##N(global T* out, global const T* a, global const T* b) {        \
        size_t i = get_global_id(0), n = get_global_size(0);                                \
        out[i] = bfloat16_add(a[i], b[i]);                                                  \
        out[n + i] = bfloat16_subtract(a[i], b[i]);                                         \
        out[2 * n + i] = bfloat16_multiply(a[i], b[i]);                                     \
        out[3 * n + i] = bfloat16_divide(a[i], b[i]);                                       \
    }                                                                                       \
    kernel void widen##N(global F* out, global const T* values) {                           \
        out[get_global_id(0)] = to_float(values[get_global_id(0)]);                         \
    }                                                                                       \
    kernel void narrow##N(global T* out, global const F* values) {                          \
        out[get_global_id(0)] = to_bfloat16(values[get_global_id(0)]);                      \
    }

WIDTH_KERNELS(1, bfloat16, float)
WIDTH_KERNELS(2, bfloat16x2, float2)
WIDTH_KERNELS(4, bfloat16x4, float4)
WIDTH_KERNELS(8, bfloat16x8, float8)

kernel void round_quotient(global bfloat16* out, global const float* quotients) {
    out[get_global_id(0)] = l0py_bfloat16_from_quotient(quotients[get_global_id(0)]);
}

kernel void store_arguments(global bfloat16* scalar, global bfloat16x4* vector, bfloat16 s, bfloat16x4 v) {
    *scalar = s;
    *vector = v;
}
