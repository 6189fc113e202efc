// The peer of the Mandelbrot sample: one vector of pixels at a time, the widest there is, on all cores.
// It needs -march=native, -fopenmp and -ffp-contract=off.
#include <math.h>
#include <stdint.h>
#include <string.h>

#if defined __AVX512F__
#include <immintrin.h>
#define INSTRUCTIONS "AVX-512"
#define LANES 16
#define ANY(mask) _mm512_test_epi32_mask((__m512i)(mask), (__m512i)(mask))
#elif defined __AVX2__
#include <immintrin.h>
#define INSTRUCTIONS "AVX2"
#define LANES 8
#define ANY(mask) _mm256_movemask_ps((__m256)(mask))
#else
#define INSTRUCTIONS "128-bit vectors"
#define LANES 4
#define ANY(mask) ((mask)[0] | (mask)[1] | (mask)[2] | (mask)[3])
#endif

// A vector covers two rows, as the kernel's sub-group does: pixels that are close escape together.
#define COLUMNS (LANES / 2)

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));

const char* instructions(void) {
    return INSTRUCTIONS;
}

static inline Ints count_iterations(Floats cx, Floats cy, int limit) {
    Floats x = cx, y = cy;
    Ints counts = (Ints){0} + 1, live = -counts;
    for (int done = 1; done < limit; done++) {
        Floats xx = x * x, yy = y * y;
        live &= xx + yy < 4.0f;
        if (!ANY(live)) break;
        counts -= live;
        y = x * y * 2.0f + cy;
        x = xx - yy + cx;
    }
    return counts;
}

// The width is a multiple of 8, and the height of 2.
void mandelbrot(uint32_t* picture, int width, int height, float left, float top, float scale, int limit) {
#pragma omp parallel for schedule(dynamic)
    for (int row = 0; row < height; row += 2) {
        Floats cx, cy, offsets;
        for (int lane = 0; lane < LANES; lane++) {
            cy[lane] = fmaf(row + lane / COLUMNS, scale, top);
            offsets[lane] = lane % COLUMNS;
        }
        for (int column = 0; column < width; column += COLUMNS) {
#pragma omp simd
            for (int lane = 0; lane < LANES; lane++) cx[lane] = fmaf(column + offsets[lane], scale, left);
            Ints counts = count_iterations(cx, cy, limit);
            Ints colors = (counts * 15 & 255) | (counts * 7 & 255) << 8 | (counts * 3 & 255) << 16;
            for (int half = 0; half < 2; half++)
                memcpy(picture + (row + half) * width + column, (int*)&colors + half * COLUMNS, 4 * COLUMNS);
        }
    }
}
