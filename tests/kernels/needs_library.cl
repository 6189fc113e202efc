int triple(int x);

kernel void triple_all(global int* data) { data[get_global_id(0)] = triple(data[get_global_id(0)]); }
