#include <ATen/core/Tensor.h>
#include <ATen/cuda/CUDAContext.h>
#include <c10/core/DeviceGuard.h>
#include <torch/library.h>

#include <limits>

#include "points.h"

using at::Tensor;

static cudaStream_t stream() { return at::cuda::getCurrentCUDAStream(); }

static void check_clouds(const Tensor& xyz) {
  TORCH_CHECK(xyz.dim() == 3 && xyz.size(2) == 3 && xyz.numel() > 0, "expected points as (cloud, point, 3)");
}

static void check_indices(const Tensor& indices, int64_t dimensions, const Tensor& into, int64_t points) {
  TORCH_CHECK(indices.dim() == dimensions && indices.size(0) == into.size(0), "expected indices for each cloud");
  TORCH_CHECK(indices.device() == into.device(), "expected all tensors to be on the same device");
  TORCH_CHECK(indices.min().item<int64_t>() >= 0 && indices.max().item<int64_t>() < points, "index out of range");
}

static Tensor sample(const Tensor& given, int64_t count) {
  check_clouds(given);
  const c10::DeviceGuard guard(given.device());
  const Tensor xyz = given.contiguous();
  const Sizes sizes{xyz.size(0), xyz.size(1), count, 0, 0};
  const Tensor centres = xyz.new_empty({sizes.clouds, count}, at::kLong);
  const Tensor distances = xyz.new_full({sizes.clouds, sizes.points}, std::numeric_limits<float>::infinity());
  float *points = xyz.data_ptr<float>(), *nearest = distances.data_ptr<float>();
  int64_t* chosen = centres.data_ptr<int64_t>();
  if (xyz.is_cuda()) {
    C10_CUDA_CHECK(launch_sample(points, nearest, chosen, sizes, stream()));
    return centres;
  }
  for (int64_t cloud = 0; cloud < sizes.clouds; ++cloud, points += 3 * sizes.points, nearest += sizes.points) {
    for (int64_t number = 0, centre = 0; number < count; ++number) {
      *chosen++ = centre;
      centre = after_centre(points, nearest, sizes.points, centre, 0, 1).point;
    }
  }
  return centres;
}

static Tensor query(const Tensor& given, const Tensor& given_centres, double radius, int64_t neighbours) {
  check_clouds(given);
  check_indices(given_centres, 2, given, given.size(1));
  const c10::DeviceGuard guard(given.device());
  const Tensor xyz = given.contiguous(), centres = given_centres.contiguous();
  const Sizes sizes{xyz.size(0), xyz.size(1), centres.size(1), neighbours, 0};
  const Tensor groups = centres.new_empty({sizes.clouds, sizes.centres, neighbours});
  const float *points = xyz.data_ptr<float>(), squared_radius = radius * radius;
  int64_t *from = centres.data_ptr<int64_t>(), *into = groups.data_ptr<int64_t>();
  if (xyz.is_cuda()) {
    C10_CUDA_CHECK(launch_query(points, from, into, sizes, squared_radius, stream()));
  } else {
    for (int64_t ball = 0; ball < centres.numel(); ++ball) fill_ball(points, from, into, sizes, squared_radius, ball);
  }
  return groups;
}

static Tensor group(const Tensor& given, const Tensor& given_groups) {
  TORCH_CHECK(given.dim() == 3, "expected values as (cloud, channel, point)");
  check_indices(given_groups, 3, given, given.size(2));
  const c10::DeviceGuard guard(given.device());
  const Tensor values = given.contiguous(), groups = given_groups.contiguous();
  const Sizes sizes{values.size(0), values.size(2), groups.size(1), groups.size(2), values.size(1)};
  const Tensor grouped = values.new_empty({sizes.clouds, sizes.channels, sizes.centres, sizes.neighbours});
  float *from = values.data_ptr<float>(), *into = grouped.data_ptr<float>();
  const int64_t* indices = groups.data_ptr<int64_t>();
  if (values.is_cuda()) {
    C10_CUDA_CHECK(launch_group(from, indices, into, sizes, stream()));
  } else {
    for (int64_t item = 0; item < grouped.numel(); ++item) into[item] = from[source_of(indices, sizes, item)];
  }
  return grouped;
}

// The gradient of `group`.
static Tensor ungroup(const Tensor& given, const Tensor& given_groups, int64_t points) {
  check_indices(given_groups, 3, given, points);
  TORCH_CHECK(given.dim() == 4 && given.sizes().slice(2) == given_groups.sizes().slice(1), "expected grouped values");
  const c10::DeviceGuard guard(given.device());
  const Tensor grouped = given.contiguous(), groups = given_groups.contiguous();
  const Sizes sizes{grouped.size(0), points, groups.size(1), groups.size(2), grouped.size(1)};
  const Tensor values = grouped.new_zeros({sizes.clouds, sizes.channels, points});
  float *from = grouped.data_ptr<float>(), *into = values.data_ptr<float>();
  const int64_t* indices = groups.data_ptr<int64_t>();
  if (grouped.is_cuda()) {
    C10_CUDA_CHECK(launch_ungroup(from, indices, into, sizes, stream()));
  } else {
    for (int64_t item = 0; item < grouped.numel(); ++item) into[source_of(indices, sizes, item)] += from[item];
  }
  return values;
}

TORCH_LIBRARY(pointops, library) {
  library.def("sample", sample).def("query", query).def("group", group).def("ungroup", ungroup);
}
