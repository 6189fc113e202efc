// The peer of the Mandelbrot sample: one vector of pixels at a time, the widest there is, on all cores.
// It needs -march=native, -fopenmp and -ffp-contract=off.
#include <math.h>
#include <stdint.h>
#include <string.h>

#if defined __AVX512F__
#include <immintrin.h>
#define INSTRUCTIONS "AVX-512"
#define LANES 16
#define FMA _mm512_fmadd_ps
#define ANY(mask) _mm512_test_epi32_mask((__m512i)(mask), (__m512i)(mask))
#elif defined __AVX2__ && defined __FMA__
#include <immintrin.h>
#define INSTRUCTIONS "AVX2"
#define LANES 8
#define FMA _mm256_fmadd_ps
#define ANY(mask) _mm256_movemask_ps((__m256)(mask))
#else
#define INSTRUCTIONS "128-bit vectors"
#define LANES 4
#define FMA(a, b, c) ((Floats){LANE(a, b, c, 0), LANE(a, b, c, 1), LANE(a, b, c, 2), LANE(a, b, c, 3)})
#define LANE(a, b, c, i) fmaf((a)[i], (b)[i], (c)[i])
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
    Floats across = {0}, down = {0}, scales = down + scale, lefts = down + left, tops = down + top;
    for (int lane = 0; lane < LANES; lane++) across[lane] = lane % COLUMNS, down[lane] = lane / COLUMNS;
#pragma omp parallel for schedule(dynamic)
    for (int row = 0; row < height; row += 2) {
        Floats cy = FMA(down + (float)row, scales, tops);
        for (int column = 0; column < width; column += COLUMNS) {
            Ints counts = count_iterations(FMA(across + (float)column, scales, lefts), cy, limit);
            Ints colors = (counts * 15 & 255) | (counts * 7 & 255) << 8 | (counts * 3 & 255) << 16;
            for (int half = 0; half < 2; half++)
                memcpy(picture + (row + half) * width + column, (int*)&colors + half * COLUMNS, 4 * COLUMNS);
        }
    }
}
