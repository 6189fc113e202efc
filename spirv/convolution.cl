// A 3x3 filter whose coefficients are specialization constants, so that the driver compiles them in as
// literals. The four kernels differ only in the type that holds the coefficients.
#include <l0py/constants.h>

#define IDENTITY {{0, 0, 0}, {0, 1, 0}, {0, 0, 0}}

typedef struct {
    float c[3][3];
} Plain;

typedef struct __attribute__((aligned(64))) {
    float c[3][3];
} Aligned;

typedef struct __attribute__((aligned(64))) {
    float c[3][3];
    int number;
} Padded;

L0PY_CONSTANT_ARRAY(float[3][3], array, IDENTITY);
L0PY_CONSTANT_STRUCT(Plain, plain, (c, IDENTITY));
L0PY_CONSTANT_STRUCT(Aligned, aligned, (c, IDENTITY));
L0PY_CONSTANT_STRUCT(Padded, padded, (c, IDENTITY), (number, 0));

// A work-item filters this many pixels of one column, and keeps the rows that they share in registers.
L0PY_CONSTANT(int, rows, 2);

#define INLINE static inline __attribute__((always_inline))
#define EACH(i) _Pragma("unroll") for (int i = 0; i < 3; i++)

// Tests nothing, so the first and the last column come out wrong: they read the end of another row.
INLINE void filter_unchecked(global float* restrict out, global const float* restrict in, long width,
                             private const float c[3][3]) {
    float window[3][3];
    EACH(j) window[1][j] = in[j - 1 - width], window[2][j] = in[j - 1];
    for (int row = 0; row < rows(); row++, out += width) {
        in += width;
        EACH(j) window[0][j] = window[1][j], window[1][j] = window[2][j], window[2][j] = in[j - 1];
        float sum = 0;
        EACH(i) EACH(j) sum += c[i][j] * window[i][j];
        *out = sum;
    }
}

// Pixels outside the picture count as 0.
INLINE void filter(global float* restrict out, global const float* restrict in, int width, int height,
                   private const float c[3][3]) {
    int x = get_global_id(0), top = get_global_id(1) * rows();
    size_t group = get_group_id(0), group_end = (group + 1) * get_local_size(0);
    long at = (long)top * width + get_global_id(0);

    // These tests are the same for a whole work-group, so that a CPU can use plain vector loads and stores.
    bool unchecked = group_end <= width && top > 1 && top + rows() < height - 1;
    if (unchecked) {
        filter_unchecked(out + at, in + at, width, c);
        if (group > 0 && group_end < width)
            return;
    }
    if (unchecked ? x == 0 | x == width - 1 : x < width) {
        #pragma unroll 1
        for (int y = top; y < top + rows() && y < height; y++, at += width) {
            float sum = 0;
            EACH(i) EACH(j) {
                if (y + i > 0 && y + i <= height && x + j > 0 && x + j <= width)
                    sum += c[i][j] * in[at + (long)(i - 1) * width + j - 1];
            }
            out[at] = sum;
        }
    }
}

#define CONVOLUTION(layout, Type, member)                                                              \
    kernel void convolve_##layout(global float* restrict out, global const float* restrict in, int width, \
                                  int height) {                                                        \
        Type coefficients = layout();                                                                  \
        filter(out, in, width, height, coefficients.member);                                           \
    }

CONVOLUTION(array, array_array, at)
CONVOLUTION(plain, Plain, c)
CONVOLUTION(aligned, Aligned, c)
CONVOLUTION(padded, Padded, c)
