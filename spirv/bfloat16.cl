#include <l0py/bfloat16.h>

// out = a OPERATION b over n elements, eight for each work-item. The arrays must be aligned to 16 bytes.
//
// The test is the same for a whole work-group, so that a CPU can use plain vector loads and stores.
#define ELEMENTWISE(operation)                                                                             \
    kernel void operation(global bfloat16* out, global const bfloat16* a, global const bfloat16* b,        \
                          ulong n) {                                                                       \
        size_t i = get_global_id(0);                                                                       \
        if ((get_group_id(0) + 1) * get_local_size(0) * 8 <= n)                                            \
            ((global bfloat16x8*)out)[i] =                                                                 \
                bfloat16_##operation(((global const bfloat16x8*)a)[i], ((global const bfloat16x8*)b)[i]);  \
        else                                                                                               \
            for (size_t j = i * 8; j < i * 8 + 8 && j < n; j++)                                            \
                out[j] = bfloat16_##operation(a[j], b[j]);                                                 \
    }

ELEMENTWISE(add)
ELEMENTWISE(subtract)
ELEMENTWISE(multiply)
ELEMENTWISE(divide)

kernel void widen(global float* out, global const bfloat16* values, ulong n) {
    size_t i = get_global_id(0);
    if (i < n)
        out[i] = to_float(values[i]);
}

kernel void narrow(global bfloat16* out, global const float* values, ulong n) {
    size_t i = get_global_id(0);
    if (i < n)
        out[i] = to_bfloat16(values[i]);
}
