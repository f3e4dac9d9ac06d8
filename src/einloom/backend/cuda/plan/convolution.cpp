// Finds the convolution in a product: responses[n, p, o] = Σ images[n, s·p + d·r, c] · filters[o,
// r, c]. The images are the operand in which a kept loop and a summed one run along the same axis.

#include <algorithm>
#include <climits>
#include <numeric>

#include "einloom/backend/cuda/plan/loop.h"
#include "einloom/backend/cuda/plan/product.h"

namespace einloom::cuda {
namespace {

struct Window {
  int position;  // The loop p.
  int tap;       // The loop r.
  Index unit;    // The stride of the images' axis.
};

struct Recognised {
  Operand images;
  Operand filters;
  Operand responses;
  bool gives_filters;
  Loops examples;
  Loops inputs;  // Channels, like `outputs`.
  Loops outputs;
  std::vector<Window> windows;
  Extents image_strides;  // By axis of the convolution.
};

// `kept` and `summed` are the loops of the images. The longer of a pair is its position.
std::optional<Recognised> recognise(const Product& product, const Operand& images,
                                    const Operand& other, const Loops& kept, const Loops& outputs) {
  const Extents& extents = product.extents;
  const Loops order = moving_loops(extents, images.strides);
  const auto is_kept = [&](int loop) { return std::ranges::count(kept, loop) > 0; };
  Recognised found{.images = images, .outputs = outputs};
  Loops plain;
  for (std::size_t i = 0; i < order.size(); ++i) {
    const int outer = order[i];
    const int inner = order[std::min(i + 1, order.size() - 1)];
    if (images.strides[outer] < 0) return std::nullopt;
    if (inner == outer || images.strides[outer] >= images.strides[inner] * extents[inner]) {
      plain.push_back(outer);
      continue;
    }
    if (is_kept(outer) == is_kept(inner) || images.strides[inner] < 0) return std::nullopt;
    const auto [tap, position] =
        std::minmax(outer, inner, [&](int a, int b) { return extents[a] < extents[b]; });
    if (found.windows.empty()) found.gives_filters = is_kept(tap);
    const bool agrees = found.gives_filters == is_kept(tap);
    found.windows.push_back({agrees ? position : tap, agrees ? tap : position,
                             std::gcd(images.strides[outer], images.strides[inner])});
    ++i;
  }
  if (found.windows.empty() || found.windows.size() > 3) return std::nullopt;
  for (const int loop : plain)
    (is_kept(loop) == found.gives_filters ? found.inputs : found.examples).push_back(loop);
  found.filters = found.gives_filters ? product.out : other;
  found.responses = found.gives_filters ? other : product.out;
  return found;
}

std::optional<Convolution> describe(const Product& product, Recognised& found) {
  const Extents& extents = product.extents;
  const auto apart = joint_stride(extents, found.images.strides, found.examples);
  const Index channels = count_of(extents, found.inputs);
  if (!apart || joint_stride(extents, found.images.strides, found.inputs).value_or(2) > 1)
    return std::nullopt;
  const Index examples = count_of(extents, found.examples);
  const Index outputs = count_of(extents, found.outputs);
  Convolution call{found.gives_filters,
                   found.images.dtype,
                   {examples, channels},
                   {outputs, channels},
                   {examples, outputs}};
  found.image_strides = {*apart, 1};
  const auto add_axis = [&](Index positions, Index stride, Index taps, Index dilation, Index unit) {
    call.images.push_back((positions - 1) * stride + (taps - 1) * dilation + 1);
    found.image_strides.push_back(unit);
    call.filters.push_back(taps);
    call.responses.push_back(positions);
    call.strides.push_back(stride);
    call.dilations.push_back(dilation);
  };
  if (found.windows.size() == 1) add_axis(1, 1, 1, 1, 0);  // cuDNN has two or three.
  for (const auto [position, tap, unit] : found.windows) {
    add_axis(extents[position], found.images.strides[position] / unit, extents[tap],
             found.images.strides[tap] / unit, unit);
  }

  const Index largest = std::max(
      {element_count(call.images), element_count(call.responses), element_count(call.filters)});
  return largest <= INT_MAX ? std::optional(call) : std::nullopt;
}

void plan_convolution(Recipe& recipe, const Extents& extents, const Recognised& found,
                      Convolution call) {
  Loops positions;
  Loops taps;
  for (const Window& window : found.windows) {
    positions.push_back(window.position);
    taps.push_back(window.tap);
  }
  const auto dense = [&](const Operand& operand, const Loops& loops, bool is_read) {
    if (operand.dtype == call.dtype && operand.place.alignment() >= 16 &&
        joint_stride(extents, operand.strides, loops) == 1)
      return operand;
    Operand copy = recipe.scratch(call.dtype, extents, loops);
    if (is_read) plan_copy(recipe, extents, operand, copy);
    return copy;
  };
  // Its fast kernels want the images dense too.
  Loops channels_last = joined({{0}, loops_from(2, call.images), {1}});
  std::erase_if(channels_last, [&](int axis) { return call.images[axis] == 1; });
  Operand images{call.dtype, found.image_strides, found.images.place};
  if (images.place.alignment() < 16 ||
      joint_stride(call.images, images.strides, channels_last) != 1) {
    const Operand given =
        std::exchange(images, recipe.scratch(call.dtype, call.images, channels_last));
    plan_copy(recipe, call.images, given, images);
  }
  const Operand filters =
      dense(found.filters, joined({found.outputs, taps, found.inputs}), !found.gives_filters);
  const Operand responses = dense(
      found.responses, joined({found.examples, positions, found.outputs}), found.gives_filters);
  call.allows_tf32 = recipe.target.allows_tf32;
  recipe.launches.push_back({std::move(call), {images.place, filters.place, responses.place}});
  const Operand& written = found.gives_filters ? filters : responses;
  const Operand& out = found.gives_filters ? found.filters : found.responses;
  if (written != out) plan_copy(recipe, extents, written, out);
}

}  // namespace

std::optional<Method> by_convolution(const Product& product, const Target& /*target*/) {
  const DType dtype = product.lhs.dtype;
  if (!product.batch.empty() || !is_float(dtype) || product.rhs.dtype != dtype ||
      product.out.dtype != dtype || product.accumulator != accumulator_type(dtype)) {
    return std::nullopt;
  }
  std::optional<Recognised> found =
      recognise(product, product.lhs, product.rhs, product.rows, product.columns);
  if (!found) found = recognise(product, product.rhs, product.lhs, product.columns, product.rows);
  const std::optional<Convolution> call = found ? describe(product, *found) : std::nullopt;
  if (!found || !call) return std::nullopt;
  return Method{0, [extents = product.extents, found = *found, call = *call](Recipe& recipe) {
                  plan_convolution(recipe, extents, found, call);
                }};
}

}  // namespace einloom::cuda
