#include "mandelbrot.h"

// Draws into rows of RGBA bytes. Pixel (0, 0) is the point (left, top), and `scale` is the size of a pixel.
kernel void mandelbrot(global uchar4* picture, int width, int height, float left, float top, float scale,
                       int limit) {
    int counts[TILES];
    count_iterations(counts, left, top, scale, limit);
    EACH_TILE(t) {
        int column = pixel_column(), row = pixel_row(t);
        uint4 rgba = color(counts[t]);
        if (column < width && row < height)
            ((global uint*)picture)[(size_t)row * width + column] = rgba.r | rgba.g << 8 | rgba.b << 16;
    }
}
