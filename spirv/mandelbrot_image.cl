#include "mandelbrot.h"

// mandelbrot.cl for an RGBA8 image. It is a module apart, because a device without images can't build it.
kernel void mandelbrot(write_only image2d_t picture, int width, int height, float left, float top,
                       float scale, int limit) {
    int counts[TILES];
    count_iterations(counts, left, top, scale, limit);
    EACH_TILE(t) {
        int column = pixel_column(), row = pixel_row(t);
        if (column < width && row < height)
            write_imageui(picture, (int2)(column, row), color(counts[t]));
    }
}
