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

// If this is 1, 2 or 4, and divides the width, a work-item instead filters a block of so many columns and
// BLOCK_ROWS rows. The arrays must then be aligned to so many floats.
L0PY_CONSTANT(int, block_columns, 0);
#define BLOCK_ROWS 4

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)
#define EACH(i) UNROLLED(i, 3)

INLINE float4 load_columns(global const float* in) {
    if (block_columns() == 4)
        return *(global const float4*)in;
    return block_columns() == 2 ? (*(global const float2*)in).xyxy : *in;
}

INLINE void store_columns(global float* out, float4 values) {
    if (block_columns() == 4)
        *(global float4*)out = values;
    else if (block_columns() == 2)
        *(global float2*)out = values.xy;
    else
        *out = values.x;
}

// For GPUs: all loads are wide and in flight at once, and masking them leaves no slow path for the borders.
INLINE void filter_block(global float* restrict out, global const float* restrict in, int width, int height,
                         private const float c[3][3]) {
    int columns = block_columns(), x = get_global_id(0) * columns, top = get_global_id(1) * BLOCK_ROWS;
    if (x >= width)
        return;
    long at = (long)top * width + x;
    float window[BLOCK_ROWS + 2][6];
    UNROLLED(row, BLOCK_ROWS + 2) {
        global const float* start = in + at + (long)(row - 1) * width;
        bool present = (uint)(top + row - 1) < (uint)height;
        float4 middle = present ? load_columns(start) : 0;
        UNROLLED(j, 4) window[row][j + 1] = middle[j];
        window[row][0] = present && x > 0 ? start[-1] : 0;
        window[row][5] = 0;
        window[row][columns + 1] = present && x < width - columns ? start[columns] : 0;
    }
    UNROLLED(row, BLOCK_ROWS) {
        float4 sums = 0;
        EACH(i) EACH(j) {
            private const float* seen = window[row + i] + j;
            sums += c[i][j] * (float4)(seen[0], seen[1], seen[2], seen[3]);
        }
        if (top + row < height)
            store_columns(out + at + (long)row * width, sums);
    }
}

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
    if (block_columns()) {
        filter_block(out, in, width, height, c);
        return;
    }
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
