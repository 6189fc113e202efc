#include <l0py/ballot.h>

// What one work-item learns about its side. l0py.samples.ballot.REPORT has the same fields.
typedef struct {
    int group_id, group_range, local_id, local_range, is_leader, leader_value, sum, smallest, largest;
} Report;

kernel void ballot(global Report* reports, global const uchar* predicates, global const int* values,
                   uint sub_group_size) {
    size_t i = get_global_id(0);
    int value = values[i];
    ballot_group side = ballot_split(predicates[i], sub_group_size);
    reports[i] = (Report){
        .group_id = ballot_group_id(side),
        .group_range = ballot_group_range(side),
        .local_id = ballot_local_id(side),
        .local_range = ballot_local_range(side),
        .is_leader = ballot_is_leader(side),
        .leader_value = ballot_broadcast(side, value, 0),
        .sum = ballot_reduce_add(side, value),
        .smallest = ballot_reduce_min(side, value),
        .largest = ballot_reduce_max(side, value),
    };
}
