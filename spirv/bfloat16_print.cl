#include <l0py/bfloat16.h>

// A module apart, so that the arithmetic also runs where printf doesn't.
kernel void show(bfloat16 a, bfloat16 b) {
    float x = to_float(a), y = to_float(b);
    printf("%g + %g = %g\n", x, y, to_float(bfloat16_add(a, b)));
    printf("%g - %g = %g\n", x, y, to_float(bfloat16_subtract(a, b)));
    printf("%g * %g = %g\n", x, y, to_float(bfloat16_multiply(a, b)));
    printf("%g / %g = %g\n", x, y, to_float(bfloat16_divide(a, b)));
}
