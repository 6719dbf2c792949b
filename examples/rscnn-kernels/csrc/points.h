// The arithmetic of each operation, for one item. The CPU's loops and the GPU's kernels both call it.
#pragma once
#include <cuda_runtime_api.h>

#include <cstdint>

// A batch has `clouds` clouds of `points` points each.
struct Sizes {
  int64_t clouds, points, centres, neighbours, channels;
};

__host__ __device__ inline float squared_distance(const float* cloud, int64_t one, int64_t other) {
  float sum = 0;
  for (int axis = 0; axis < 3; ++axis) {
    const float offset = cloud[3 * one + axis] - cloud[3 * other + axis];
    sum += offset * offset;
  }
  return sum;
}

struct Farthest {
  float distance;
  int64_t point;
};

// A tie goes to the lower index, as with torch.argmax.
__host__ __device__ inline Farthest farther(Farthest one, Farthest other) {
  const bool wins = other.distance > one.distance || (other.distance == one.distance && other.point < one.point);
  return wins ? other : one;
}

// Brings every `step`th point's distance to its nearest centre up to date, and returns the farthest of those.
__host__ __device__ inline Farthest after_centre(const float* cloud, float* nearest, int64_t points, int64_t centre,
                                                 int64_t first, int64_t step) {
  Farthest best{-1, 0};
  for (int64_t point = first; point < points; point += step) {
    const float distance = squared_distance(cloud, point, centre);
    if (distance < nearest[point]) nearest[point] = distance;
    best = farther(best, Farthest{nearest[point], point});
  }
  return best;
}

// The centre, then the first other points within the radius, and the centre again for any place left.
__host__ __device__ inline void fill_ball(const float* xyz, const int64_t* centres, int64_t* groups, Sizes sizes,
                                          float squared_radius, int64_t ball) {
  const float* cloud = xyz + 3 * sizes.points * (ball / sizes.centres);
  int64_t* group = groups + ball * sizes.neighbours;
  for (int64_t place = 0; place < sizes.neighbours; ++place) group[place] = centres[ball];
  int64_t found = 1;
  for (int64_t point = 0; point < sizes.points && found < sizes.neighbours; ++point) {
    const float distance = squared_distance(cloud, point, centres[ball]);
    if (distance > 0 && distance < squared_radius) group[found++] = point;
  }
}

// Where an item of (cloud, channel, centre, neighbour) lies in (cloud, channel, point).
__host__ __device__ inline int64_t source_of(const int64_t* groups, Sizes sizes, int64_t item) {
  const int64_t per_row = sizes.centres * sizes.neighbours, row = item / per_row;
  return row * sizes.points + groups[row / sizes.channels * per_row + item % per_row];
}

cudaError_t launch_sample(const float* xyz, float* nearest, int64_t* centres, Sizes, cudaStream_t);
cudaError_t launch_query(const float* xyz, const int64_t* centres, int64_t* groups, Sizes, float, cudaStream_t);
cudaError_t launch_group(const float* values, const int64_t* groups, float* grouped, Sizes, cudaStream_t);
cudaError_t launch_ungroup(const float* grouped, const int64_t* groups, float* values, Sizes, cudaStream_t);
