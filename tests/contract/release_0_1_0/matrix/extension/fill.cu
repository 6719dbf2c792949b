__global__ void fill(float *x) { x[0] = 1; }
