// Splits a sub-group in two by a predicate, and lets each side work as a group of its own.
//
//     ballot_group side = ballot_split(value > 0);
//     float total = ballot_reduce_add(side, value);
//
// Every work-item of the work-group must reach the splits, broadcasts, scans and reductions: call them
// outside any branch, where one call serves both sides. Sub-groups have at most 64 lanes.
#pragma once

#define L0PY_BALLOT_FUNCTION static inline __attribute__((always_inline, overloadable))

typedef struct {
    ulong members;  // One bit for each lane on this side.
    uint lane;
    uint sub_group_size;
    uint side;
} ballot_group;

L0PY_BALLOT_FUNCTION ballot_group l0py_ballot_split(bool predicate, uint lane, uint lanes, uint size) {
    // PoCL returns 0 for a ballot inside a branch, so one side is the complement of the other.
    ulong votes = as_ulong(sub_group_ballot(predicate).xy);
    ulong present = ~0UL >> (64 - lanes);
    return (ballot_group){(predicate ? votes : ~votes) & present, lane, size, predicate};
}

L0PY_BALLOT_FUNCTION ballot_group ballot_split(bool predicate) {
    uint size = get_max_sub_group_size(), lanes = get_sub_group_size(), id = get_sub_group_id();
    // PoCL reports a full sub-group even where the work-group ends inside it.
    if (lanes == size && id + 1 >= get_num_sub_groups())
        lanes = min(lanes, (uint)(get_local_size(0) * get_local_size(1) * get_local_size(2)) - id * size);
    return l0py_ballot_split(predicate, get_sub_group_local_id(), lanes, size);
}

// The same for a one-dimensional work-group whose sub-group size the kernel knows. It calls none of the
// get_sub_group_* functions, which PoCL lacks on NVIDIA GPUs.
L0PY_BALLOT_FUNCTION ballot_group ballot_split(bool predicate, uint sub_group_size) {
    uint item = get_local_id(0), lane = item % sub_group_size;
    uint lanes = min(sub_group_size, (uint)get_local_size(0) - (item - lane));
    return l0py_ballot_split(predicate, lane, lanes, sub_group_size);
}

// 1 where the predicate held, else 0.
L0PY_BALLOT_FUNCTION uint ballot_group_id(ballot_group group) {
    return group.side;
}

// Always 2, even when a side is empty.
L0PY_BALLOT_FUNCTION uint ballot_group_range(ballot_group group) {
    return 2;
}

L0PY_BALLOT_FUNCTION ulong l0py_ballot_earlier(ballot_group group) {
    return group.members & ((1UL << group.lane) - 1);
}

// This work-item's place on its side, in the order of lanes.
L0PY_BALLOT_FUNCTION uint ballot_local_id(ballot_group group) {
    return popcount(l0py_ballot_earlier(group));
}

// The number of work-items on this side.
L0PY_BALLOT_FUNCTION uint ballot_local_range(ballot_group group) {
    return popcount(group.members);
}

// True for the first work-item of each side.
L0PY_BALLOT_FUNCTION bool ballot_is_leader(ballot_group group) {
    return !l0py_ballot_earlier(group);
}

// The highest lane in `lanes`, or -1.
L0PY_BALLOT_FUNCTION int l0py_ballot_last(ulong lanes) {
    return 63 - (int)clz(lanes);
}

L0PY_BALLOT_FUNCTION uint l0py_ballot_lane_of(ballot_group group, uint local_id) {
    uint lane = 0;
    for (uint step = group.sub_group_size / 2; step; step /= 2)
        lane += popcount(group.members & ((1UL << (lane + step)) - 1)) <= local_id ? step : 0;
    return lane;
}

// Each round doubles the run of members that `value` covers; `source` is the member before that run.
#define L0PY_BALLOT_OPERATION(T, name, combined)                                          \
    L0PY_BALLOT_FUNCTION T ballot_scan_inclusive_##name(ballot_group group, T value) {    \
        int source = l0py_ballot_last(l0py_ballot_earlier(group));                        \
        for (uint covered = 1; covered < group.sub_group_size; covered *= 2) {            \
            uint lane = source < 0 ? group.lane : source;                                 \
            T earlier = sub_group_shuffle(value, lane);                                   \
            value = source < 0 ? value : (combined);                                      \
            source = sub_group_shuffle(source, lane);                                     \
        }                                                                                 \
        return value;                                                                     \
    }                                                                                     \
    L0PY_BALLOT_FUNCTION T ballot_reduce_##name(ballot_group group, T value) {            \
        T scanned = ballot_scan_inclusive_##name(group, value);                           \
        return sub_group_shuffle(scanned, (uint)l0py_ballot_last(group.members));         \
    }

// ballot_broadcast gives the value of the member at `local_id`, which must be below ballot_local_range.
#define L0PY_BALLOT_TYPE(T, smaller, larger)                                              \
    L0PY_BALLOT_FUNCTION T ballot_broadcast(ballot_group group, T value, uint local_id) { \
        return sub_group_shuffle(value, l0py_ballot_lane_of(group, local_id));            \
    }                                                                                     \
    L0PY_BALLOT_OPERATION(T, add, earlier + value)                                        \
    L0PY_BALLOT_OPERATION(T, min, smaller(earlier, value))                                \
    L0PY_BALLOT_OPERATION(T, max, larger(earlier, value))

L0PY_BALLOT_TYPE(int, min, max)
L0PY_BALLOT_TYPE(uint, min, max)
L0PY_BALLOT_TYPE(long, min, max)
L0PY_BALLOT_TYPE(ulong, min, max)
L0PY_BALLOT_TYPE(float, fmin, fmax)
#ifdef __opencl_c_fp64
L0PY_BALLOT_TYPE(double, fmin, fmax)
#endif

#undef L0PY_BALLOT_TYPE
#undef L0PY_BALLOT_OPERATION
#undef L0PY_BALLOT_FUNCTION
