// mandelbrot.cl for `height` rows from `first_row` on. Moving `top` instead would round differently.
#include <l0py/constants.h>

L0PY_CONSTANT(int, first_row, 0);

#define FIRST_ROW first_row()
#include "mandelbrot.cl"
