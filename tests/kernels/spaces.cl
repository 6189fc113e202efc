// Reaches every address space, all but constant memory through a generic pointer.

constant long primes[4] = {2, 3, 5, 7};

void add(long* total, long amount) { *total += amount; }

kernel void spaces(global long* out, constant long* extra) {
    local long shared[4];
    size_t i = get_local_id(0);
    long own = 0;
    shared[i] = *extra;
    add(&own, 2 * primes[out[i]]);
    add(&shared[i], own);
    add(&out[i], shared[i]);
}
