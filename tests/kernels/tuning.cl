// Kernels whose right launches can be told from their wrong ones.
#include <l0py/constants.h>

L0PY_CONSTANT(int, per_item, 1);
L0PY_CONSTANT_ARRAY(int[2][2], matrix, {{1, 0}, {0, 1}});

// Works in place, so a second run on the same memory gives another result.
kernel void increment(global int* data, int n) {
    for (int i = 0; i < per_item(); i++) {
        int at = get_global_id(0) * per_item() + i;
        if (at >= n) return;
        data[at] += 1;
    }
}

// Wrong in groups of more than 32.
kernel void small_groups_only(global int* out) {
    out[get_global_id(0)] = get_local_id(0) < 32 ? get_global_id(0) : -1;
}

kernel void staged(global int* data, local int* scratch) {
    scratch[get_local_id(0)] = data[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    data[get_global_id(0)] = 2 * scratch[get_local_id(0)];
}

kernel void copy_matrix(global int* out) {
    int i = get_global_id(0);
    out[i] = matrix().at[i / 2][i % 2];
}

// No two contexts agree on it.
kernel void own_address(global ulong* out) { out[1] = (ulong)out; }
