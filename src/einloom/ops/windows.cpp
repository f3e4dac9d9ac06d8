#include "einloom/ops/windows.h"

#include <algorithm>
#include <ranges>

#include "einloom/base/fail.h"
#include "einloom/prim/view.h"

namespace einloom {
namespace {

// Keeps every product of a size and a step far from overflow.
constexpr Index kMaxStep = Index{1} << 20;

std::pair<Index, Index> amounts(std::string_view operation, const Padding& padding,
                                const Slide& slide, int index, int rank) {
  if (const auto* listed = std::get_if<1>(&padding)) {
    if (std::ssize(*listed) != rank) {
      fail("{}: {} paddings for {} spatial dimensions", operation, listed->size(), rank);
    }
    const auto [before, after] = (*listed)[index];
    if (std::min(before, after) < 0 || std::max(before, after) > kMaxStep) {
      fail("{}: the paddings {} and {} must be from 0 to {}", operation, before, after, kMaxStep);
    }
    return {before, after};
  }
  std::string name = std::get<std::string>(padding);
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::toupper(c); });
  if (name == "VALID") return {0, 0};
  if (name != "SAME")
    fail(R"({}: the padding is "{}", but must be "SAME", "VALID" or pairs)", operation, name);
  const Index reach = (divide_up(slide.dim.size, slide.stride) - 1) * slide.stride + slide.span();
  const Index total = std::max<Index>(reach - slide.dim.size, 0);
  return {total / 2, total - total / 2};
}

}  // namespace

Extents per_dimension(std::string_view operation, std::string_view what, Extents values, int rank) {
  if (values.size() <= 1) values.resize(rank, values.empty() ? 1 : Index{values[0]});
  if (std::ssize(values) == rank + 2 && values.front() == 1 && values.back() == 1) {
    values = {values.begin() + 1, values.end() - 1};
  }
  if (std::ssize(values) != rank || std::ranges::min(values) < 1 ||
      std::ranges::max(values) > kMaxStep) {
    fail("{}: the {} {} must be {} numbers from 1 to {}", operation, what, to_string(values), rank,
         kMaxStep);
  }
  return values;
}

Shape spatial_dims(std::string_view operation, const Tensor& x, int rank) {
  if (rank < 1 || x.shape().ndims() <= rank) {
    fail("{}: {} must end with {} spatial dimensions and the channels", operation, to_string(x),
         rank);
  }
  return std::vector(x.shape().end() - 1 - rank, x.shape().end() - 1);
}

std::vector<Slide> plan_slides(std::string_view operation, const Shape& spatial, const Shape& taps,
                               const Extents& strides, const Extents& dilations,
                               const Padding& padding) {
  const int rank = spatial.ndims();
  per_dimension(operation, "window sizes", taps.to_integer_list(), rank);
  const Extents steps = per_dimension(operation, "strides", strides, rank);
  const Extents gaps = per_dimension(operation, "dilations", dilations, rank);
  std::vector<Slide> slides;
  for (int i = 0; i < rank; ++i) {
    Slide& slide = slides.emplace_back(spatial[i], taps[i], steps[i], gaps[i]);
    const auto [before, after] = amounts(operation, padding, slide, i, rank);
    const Index room = before + slide.dim.size + after - slide.span();
    if (room < 0) {
      fail(R"({}: a window that spans {} doesn't fit dimension "{}" of size {})", operation,
           slide.span(), slide.dim.name, slide.dim.size);
    }
    slide.before = before;
    slide.count = room / slide.stride + 1;
  }
  return slides;
}

Shape slid(Shape shape, const std::vector<Slide>& slides) {
  for (const Slide& slide : slides) shape = shape.resize_dimension(slide.dim.name, slide.count);
  return shape;
}

Tensor windows_of(const Tensor& x, const std::vector<Slide>& slides, Scalar fill) {
  return windows_of_each(x, {slides}, fill)[0];
}

std::vector<Tensor> windows_of_each(const Tensor& x,
                                    const std::vector<std::vector<Slide>>& slidings, Scalar fill) {
  const InternalScope internal(x.graph());
  IndexMap placing = identity_map(x.shape().ndims());
  Extents reach = x.shape().to_integer_list();
  for (const Slide& slide : slidings | std::views::join) {
    const int axis = x.shape().axis_of(slide.dim);
    placing[axis].offset = std::max(placing[axis].offset, slide.before);
    reach[axis] =
        std::max(reach[axis], (slide.count - 1) * slide.stride + slide.span() - slide.before);
  }
  std::vector<Dimension> dims = x.shape().dims();
  for (int axis = 0; axis < std::ssize(dims); ++axis)
    dims[axis].size = placing[axis].offset + reach[axis];
  const Tensor padded = Shape(dims) == x.shape() ? x : prim::unview(x, dims, placing, fill);

  std::vector<Tensor> windows;
  for (const std::vector<Slide>& slides : slidings) {
    Shape shape = slid(x.shape(), slides);
    IndexMap reading = identity_map(shape.ndims());
    for (const Slide& slide : slides) {
      const int axis = x.shape().axis_of(slide.dim);
      reading[axis] = {{{axis, slide.stride}, {shape.ndims(), slide.dilation}},
                       placing[axis].offset - slide.before};
      shape = shape + Shape{slide.taps};
    }
    windows.push_back(prim::view(padded, shape, reading));
  }
  return windows;
}

}  // namespace einloom
