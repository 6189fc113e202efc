// bfloat16 and its vectors bfloat16x2, bfloat16x4 and bfloat16x8, with the results that ml_dtypes gives.
//
//     to_bfloat16(float), to_float(bfloat16), and the same for each vector
//     bfloat16_add, bfloat16_subtract, bfloat16_multiply, bfloat16_divide
//
// Rounding is to nearest, ties to even. Subnormals are kept. Every NaN result is 0x7FC0 or 0xFFC0.
// Define L0PY_BFLOAT16_HARDWARE first to round with Intel's instruction; such a module needs a device with
// the feature "bfloat16_conversion".
#pragma once

#define L0PY_BFLOAT16_FUNCTION static inline __attribute__((always_inline, overloadable))

#ifdef L0PY_BFLOAT16_HARDWARE
#define L0PY_BFLOAT16_ROUND(N, value) convert_uint##N(__spirv_ConvertFToBF16INTEL(value))
#define L0PY_BFLOAT16_DECLARE(N) ushort##N __attribute__((overloadable)) __spirv_ConvertFToBF16INTEL(float##N);
#else
#define L0PY_BFLOAT16_ROUND(N, value) ((as_uint##N(value) + 0x7FFF + (as_uint##N(value) >> 16 & 1)) >> 16)
#define L0PY_BFLOAT16_DECLARE(N)
#endif

// The types are structs, so that `a + b` or a cast is a compile error and not arithmetic on the bits.
//
// A GPU's quotient may be a few units off in the last place, which would break a tie the wrong way. A
// quotient of two bfloat16 values is either a tie or over 100 units from one, so snapping it to a multiple
// of 16 units restores the ties and moves nothing else across.
#define L0PY_BFLOAT16_TYPE(T, N)                                                       \
    typedef struct {                                                                   \
        ushort##N bits;                                                                \
    } T;                                                                               \
    L0PY_BFLOAT16_DECLARE(N)                                                           \
    L0PY_BFLOAT16_FUNCTION float##N to_float(T value) {                                \
        return as_float##N(convert_uint##N(value.bits) << 16);                         \
    }                                                                                  \
    L0PY_BFLOAT16_FUNCTION T to_bfloat16(float##N value) {                             \
        uint##N rounded = L0PY_BFLOAT16_ROUND(N, value);                               \
        uint##N quiet_nan = as_uint##N(value) >> 16 & 0x8000 | 0x7FC0;                 \
        return (T){convert_ushort##N(value != value ? quiet_nan : rounded)};           \
    }                                                                                  \
    L0PY_BFLOAT16_FUNCTION T l0py_bfloat16_from_quotient(float##N quotient) {          \
        float##N snapped = as_float##N((as_uint##N(quotient) + 8) & ~15u);             \
        return to_bfloat16(quotient != quotient ? quotient : snapped);                 \
    }                                                                                  \
    L0PY_BFLOAT16_FUNCTION T bfloat16_add(T a, T b) {                                  \
        return to_bfloat16(to_float(a) + to_float(b));                                 \
    }                                                                                  \
    L0PY_BFLOAT16_FUNCTION T bfloat16_subtract(T a, T b) {                             \
        return to_bfloat16(to_float(a) - to_float(b));                                 \
    }                                                                                  \
    L0PY_BFLOAT16_FUNCTION T bfloat16_multiply(T a, T b) {                             \
        return to_bfloat16(to_float(a) * to_float(b));                                 \
    }                                                                                  \
    L0PY_BFLOAT16_FUNCTION T bfloat16_divide(T a, T b) {                               \
        return l0py_bfloat16_from_quotient(to_float(a) / to_float(b));                 \
    }

L0PY_BFLOAT16_TYPE(bfloat16, )
L0PY_BFLOAT16_TYPE(bfloat16x2, 2)
L0PY_BFLOAT16_TYPE(bfloat16x4, 4)
L0PY_BFLOAT16_TYPE(bfloat16x8, 8)

#undef L0PY_BFLOAT16_TYPE
#undef L0PY_BFLOAT16_DECLARE
#undef L0PY_BFLOAT16_ROUND
#undef L0PY_BFLOAT16_FUNCTION
