kernel void count(global int* total) { atomic_inc(total); }
