kernel void free_size(global int* out) { out[get_global_id(0)] = get_max_sub_group_size(); }

kernel void other_free_size(global int* out) { out[get_global_id(0)] = get_max_sub_group_size(); }

__attribute__((intel_reqd_sub_group_size(32)))
kernel void needs_32(global int* out) { out[get_global_id(0)] = get_max_sub_group_size(); }
