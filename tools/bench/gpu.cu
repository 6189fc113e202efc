// The samples' kernels in CUDA, as peers for gpu.py. It is compiled with --fmad=false, because any fusing
// but the written one would change the Mandelbrot picture.
#include <cuda_bf16.h>

#define UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

struct Orbit {
    float x, y, cx, cy;

    __device__ Orbit() {}
    __device__ Orbit(int column, int row, float left, float top, float scale) {
        x = cx = fmaf(column, scale, left);
        y = cy = fmaf(row, scale, top);
    }
    __device__ bool inside(float limit = 4.0f) const { return x * x + y * y < limit; }
    __device__ void step() {
        float next_x = x * x - y * y + cx;
        y = fmaf(x * y, 2.0f, cy);
        x = next_x;
    }
};

// The sample's algorithm: test every iteration at first, then once a stride, and redo the last stride.
// A warp covers 8 x 4 pixels, TILES times.
template <int TILES>
__global__ void mandelbrot(unsigned* picture, int width, int height, float left, float top, float scale,
                           int limit) {
    constexpr int OPENING = 8, STRIDE = 32;
    int column = blockIdx.x * blockDim.x + threadIdx.x;
    int first_row = (blockIdx.y * blockDim.y + threadIdx.y) * TILES;
    Orbit orbits[TILES];
    int counts[TILES];
    bool live[TILES], striding[TILES], any = false;
    UNROLLED(t, TILES) {
        orbits[t] = Orbit(column, first_row + t, left, top, scale);
        striding[t] = orbits[t].inside(3.99f);
        live[t] = orbits[t].inside();
        counts[t] = 1;
    }
    if (limit >= OPENING) {
        UNROLLED(i, OPENING - 1) UNROLLED(t, TILES) {
            orbits[t].step();
            counts[t] += live[t];
            live[t] &= orbits[t].inside();
        }
    }
    UNROLLED(t, TILES) any |= striding[t] &= live[t];
    for (int done = OPENING; any && done <= limit - STRIDE; done += STRIDE) {
        any = false;
        UNROLLED(t, TILES) {
            Orbit next = orbits[t];
            UNROLLED(i, STRIDE) next.step();
            if (striding[t] && next.inside())
                orbits[t] = next, counts[t] += STRIDE, any = true;
        }
    }
    UNROLLED(t, TILES) {
        unsigned count = counts[t];
        if (live[t])
            for (; count < limit && orbits[t].inside(); count++)
                orbits[t].step();
        if (column < width && first_row + t < height)
            picture[(size_t)(first_row + t) * width + column] =
                (count * 15 & 255) | (count * 7 & 255) << 8 | (count * 3 & 255) << 16;
    }
}

// A thread filters ROWS rows of as many columns as a Pack has floats. `width` is a multiple of that.
template <typename Pack, int ROWS>
__global__ void convolve(float* __restrict__ out, const float* __restrict__ in, int width, int height) {
    constexpr int COLUMNS = sizeof(Pack) / sizeof(float);
    constexpr float c[3][3] = {COEFFICIENTS};
    int x = (blockIdx.x * blockDim.x + threadIdx.x) * COLUMNS, top = blockIdx.y * ROWS;
    if (x >= width)
        return;
    float window[ROWS + 2][COLUMNS + 2];
    UNROLLED(i, ROWS + 2) {
        int y = top + i - 1;
        bool present = y >= 0 && y < height;
        const float* row = in + (long long)y * width + x;
        Pack middle = present ? *(const Pack*)row : Pack{};
        UNROLLED(j, COLUMNS) window[i][j + 1] = ((float*)&middle)[j];
        window[i][0] = present && x > 0 ? row[-1] : 0;
        window[i][COLUMNS + 1] = present && x + COLUMNS < width ? row[COLUMNS] : 0;
    }
    UNROLLED(row, ROWS) {
        Pack sums = {};
        UNROLLED(column, COLUMNS) UNROLLED(i, 3) UNROLLED(j, 3) {
            float& sum = ((float*)&sums)[column];
            sum = fmaf(c[i][j], window[row + i][column + j], sum);
        }
        if (top + row < height)
            *(Pack*)(out + (size_t)(top + row) * width + x) = sums;
    }
}

struct add { static __device__ float of(float a, float b) { return a + b; } };
struct subtract { static __device__ float of(float a, float b) { return a - b; } };
struct multiply { static __device__ float of(float a, float b) { return a * b; } };
struct divide { static __device__ float of(float a, float b) { return a / b; } };

// Eight elements a thread in 16-byte loads, rounded by the card's own instruction.
template <typename Operation>
__global__ void apply(uint4* __restrict__ out, const uint4* __restrict__ a, const uint4* __restrict__ b,
                      size_t packs) {
    size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= packs)
        return;
    uint4 left = a[i], right = b[i], result;
    UNROLLED(pair, 4) {
        float2 x = __bfloat1622float2(((__nv_bfloat162*)&left)[pair]);
        float2 y = __bfloat1622float2(((__nv_bfloat162*)&right)[pair]);
        ((__nv_bfloat162*)&result)[pair] =
            __floats2bfloat162_rn(Operation::of(x.x, y.x), Operation::of(x.y, y.y));
    }
    out[i] = result;
}
