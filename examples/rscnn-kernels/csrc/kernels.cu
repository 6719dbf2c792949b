// No header of torch's is included here, which keeps nvcc quick for any number of architectures.
#include "points.h"

constexpr int THREADS = 256;

static unsigned blocks_for(int64_t items) { return (items + THREADS - 1) / THREADS; }

__host__ __device__ static int64_t grouped_items(Sizes sizes) {
  return sizes.clouds * sizes.channels * sizes.centres * sizes.neighbours;
}

__device__ static int64_t own_item() { return int64_t{blockIdx.x} * THREADS + threadIdx.x; }

// One block for each cloud, whose threads agree on every next centre.
__global__ void sample(const float* xyz, float* nearest, int64_t* centres, Sizes sizes) {
  __shared__ Farthest best[THREADS];
  const int64_t cloud = blockIdx.x;
  int64_t centre = 0;
  for (int64_t number = 0; number < sizes.centres; ++number) {
    if (threadIdx.x == 0) centres[cloud * sizes.centres + number] = centre;
    best[threadIdx.x] = after_centre(xyz + 3 * cloud * sizes.points, nearest + cloud * sizes.points, sizes.points,
                                     centre, threadIdx.x, THREADS);
    __syncthreads();
    for (unsigned half = THREADS / 2; half > 0; half /= 2) {
      if (threadIdx.x < half) best[threadIdx.x] = farther(best[threadIdx.x], best[threadIdx.x + half]);
      __syncthreads();
    }
    centre = best[0].point;
    __syncthreads();
  }
}

__global__ void query(const float* xyz, const int64_t* centres, int64_t* groups, Sizes sizes, float squared_radius) {
  if (own_item() < sizes.clouds * sizes.centres) fill_ball(xyz, centres, groups, sizes, squared_radius, own_item());
}

__global__ void group(const float* values, const int64_t* groups, float* grouped, Sizes sizes) {
  if (own_item() < grouped_items(sizes)) grouped[own_item()] = values[source_of(groups, sizes, own_item())];
}

__global__ void ungroup(const float* grouped, const int64_t* groups, float* values, Sizes sizes) {
  if (own_item() < grouped_items(sizes)) atomicAdd(values + source_of(groups, sizes, own_item()), grouped[own_item()]);
}

cudaError_t launch_sample(const float* xyz, float* nearest, int64_t* centres, Sizes sizes, cudaStream_t stream) {
  sample<<<sizes.clouds, THREADS, 0, stream>>>(xyz, nearest, centres, sizes);
  return cudaGetLastError();
}

cudaError_t launch_query(const float* xyz, const int64_t* centres, int64_t* groups, Sizes sizes, float squared_radius,
                         cudaStream_t stream) {
  query<<<blocks_for(sizes.clouds * sizes.centres), THREADS, 0, stream>>>(xyz, centres, groups, sizes, squared_radius);
  return cudaGetLastError();
}

cudaError_t launch_group(const float* values, const int64_t* groups, float* grouped, Sizes sizes, cudaStream_t stream) {
  group<<<blocks_for(grouped_items(sizes)), THREADS, 0, stream>>>(values, groups, grouped, sizes);
  return cudaGetLastError();
}

cudaError_t launch_ungroup(const float* grouped, const int64_t* groups, float* values, Sizes sizes,
                           cudaStream_t stream) {
  ungroup<<<blocks_for(grouped_items(sizes)), THREADS, 0, stream>>>(grouped, groups, values, sizes);
  return cudaGetLastError();
}
