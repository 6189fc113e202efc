global int counter = 5;
global float table[2][2] = {{1, 2}, {3, 4}};

kernel void count(global float* out) {
    counter += 1;
    out[0] = table[1][0];
}
