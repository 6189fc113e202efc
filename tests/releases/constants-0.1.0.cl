// Each kernel writes out the named constants that it reads.
#include <l0py/constants.h>

L0PY_CONSTANT(bool, flag, true);
L0PY_CONSTANT(char, i8, -8);
L0PY_CONSTANT(uchar, u8, 200);
L0PY_CONSTANT(short, i16, -16);
L0PY_CONSTANT(ushort, u16, 60000);
L0PY_CONSTANT(int, i32, -32);
L0PY_CONSTANT(uint, u32, 4000000000u);
L0PY_CONSTANT(long, i64, -(1L << 40));
L0PY_CONSTANT(ulong, u64, 1UL << 63);
L0PY_CONSTANT(float, f32, 0.5f);
L0PY_CONSTANT(int, never_read, 3);

enum { RADIUS = 1 };
L0PY_CONSTANT_ARRAY(int[100], sparse, {7});
L0PY_CONSTANT_ARRAY(float[2][2 * RADIUS + 1], matrix, {{1, 2, 3}, {4, 5, 6}});

typedef struct {
    float weights[3][3];
} wrapped_t;
L0PY_CONSTANT_STRUCT(wrapped_t, wrapped, (weights, {{0, 0, 0}, {0, 1, 0}, {0, 0, 0}}));

typedef struct __attribute__((aligned(64))) {
    char tag;
    float weights[3][3];
    struct {
        long offset;
    } inner;
    int number __attribute__((aligned(32)));
} padded_t;
L0PY_CONSTANT_STRUCT(padded_t, padded, (tag, 1), (weights, {{2}}), (inner.offset, 3), (number, 4));

kernel void scalars(global long* integers, global float* real) {
    long all[] = {flag(), i8(), u8(), i16(), u16(), i32(), u32(), i64(), u64()};
    for (int i = 0; i < 9; ++i)
        integers[i] = all[i];
    *real = f32();
}

// One work-item for each element, so that the indices aren't known when the kernel is compiled.
kernel void arrays(global int* from_sparse, global float* from_matrix) {
    int i = get_global_id(0);
    from_sparse[i] = sparse().at[i];
    if (i < 6)
        from_matrix[i] = matrix().at[i / 3][i % 3];
}

kernel void structs(global float* from_wrapped, global float* from_padded, global long* others) {
    int i = get_global_id(0);
    padded_t value = padded();
    from_wrapped[i] = wrapped().weights[i / 3][i % 3];
    from_padded[i] = value.weights[i / 3][i % 3];
    if (i < 3)
        others[i] = i == 0 ? value.tag : i == 1 ? value.inner.offset : value.number;
}

// Two branches that differ only in the constant, and a second use of ids that `scalars` has.
kernel void branches(global int* out) {
    int i = get_global_id(0);
    if (i % 2)
        out[i] = i32();
    else
        out[i] = padded().number;
}
