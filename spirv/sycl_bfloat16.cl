// The bfloat16 conversions that modules from DPC++ import, and that SYCL's runtime would link in.
#include <l0py/bfloat16.h>

ushort __devicelib_ConvertFToBF16INTEL(const float* value) {
    return to_bfloat16(*value).bits;
}

float __devicelib_ConvertBF16ToFINTEL(const ushort* bits) {
    return to_float((bfloat16){*bits});
}

#define VECTOR(N)                                                                   \
    void __devicelib_ConvertFToBF16INTELVec##N(const float* values, ushort* bits) { \
        for (int i = 0; i < N; i++) bits[i] = to_bfloat16(values[i]).bits;          \
    }                                                                               \
    void __devicelib_ConvertBF16ToFINTELVec##N(const ushort* bits, float* values) { \
        for (int i = 0; i < N; i++) values[i] = to_float((bfloat16){bits[i]});      \
    }

VECTOR(1)
VECTOR(2)
VECTOR(3)
VECTOR(4)
VECTOR(8)
VECTOR(16)
