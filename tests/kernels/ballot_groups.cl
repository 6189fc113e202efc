#include <l0py/ballot.h>

// Each work-item says where it was, so that the host assumes nothing about how sub-groups are laid out.
#define BALLOT_KERNEL(T)                                                                                  \
    kernel void split_##T(global int* places, global T* results, global const uchar* predicates,          \
                          global const T* values, uint source) {                                          \
        size_t i = get_global_linear_id();                                                                \
        ballot_group side = ballot_split(predicates[i]);                                                  \
        global int* place = places + i * 8;                                                               \
        place[0] = get_group_id(0);                                                                       \
        place[1] = get_sub_group_id();                                                                    \
        place[2] = get_sub_group_local_id();                                                              \
        place[3] = ballot_group_id(side);                                                                 \
        place[4] = ballot_group_range(side);                                                              \
        place[5] = ballot_local_id(side);                                                                 \
        place[6] = ballot_local_range(side);                                                              \
        place[7] = ballot_is_leader(side);                                                                \
        global T* result = results + i * 5;                                                               \
        result[0] = ballot_broadcast(side, values[i], source % ballot_local_range(side));                 \
        result[1] = ballot_scan_inclusive_add(side, values[i]);                                           \
        result[2] = ballot_reduce_add(side, values[i]);                                                   \
        result[3] = ballot_reduce_min(side, values[i]);                                                   \
        result[4] = ballot_reduce_max(side, values[i]);                                                   \
    }

BALLOT_KERNEL(ulong)
BALLOT_KERNEL(float)
