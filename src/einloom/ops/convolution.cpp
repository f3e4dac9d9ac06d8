#include "einloom/ops/convolution.h"

#include <algorithm>

#include "einloom/base/fail.h"
#include "einloom/ops/elementwise.h"
#include "einloom/ops/phases.h"
#include "einloom/ops/reshape.h"
#include "einloom/prim/alias.h"
#include "einloom/prim/contract.h"
#include "einloom/prim/view.h"

namespace einloom {
namespace {

using Slides = std::vector<Slide>;

// These two are each other's gradients. They match dimensions by name, and the filter's taps come
// first.
Tensor correlate(const Tensor& x, const Tensor& filter, const Slides& slides, const Shape& shape);
Tensor spread(const Tensor& y, const Tensor& filter, const Slides& slides, const Shape& shape);

Tensor filter_gradient(const Tensor& x, const Tensor& y, const Slides& slides,
                       const Tensor& filter) {
  return prim::contract(windows_of(x, slides), y, filter.shape(), filter.dtype());
}

Tensor correlate(const Tensor& x, const Tensor& filter, const Slides& slides, const Shape& shape) {
  const Tensor y = prim::contract(windows_of(x, slides), filter, shape, x.dtype());
  return prim::alias({y}, {x, filter}, [slides](const Backward& backward) {
    const Tensor& input = backward.operands[1];
    const Tensor& weights = backward.operands[2];
    const Tensor& g = backward.upstream();
    return std::vector<Gradient>{{},
                                 spread(g, conj(weights), slides, input.shape()),
                                 filter_gradient(conj(input), g, slides, weights)};
  })[0];
}

Tensor spread(const Tensor& y, const Tensor& filter, const Slides& slides, const Shape& shape) {
  const auto product = [&](const Phase& phase, const std::vector<Tensor>& windows) {
    Shape used = filter.shape();
    for (const Slide& slide : phase.slides)
      used = used.resize_dimension(slide.taps.name, slide.taps.size);
    IndexMap to_filter = identity_map(used.ndims());
    std::ranges::copy(phase.to_taps, to_filter.begin());
    return prim::contract(windows[0], prim::view(filter, used, to_filter), phase.shape, y.dtype());
  };
  const Tensor x = spread_by_phases({y}, slides, shape, y.dtype(), product);
  return prim::alias({x}, {y, filter}, [slides](const Backward& backward) {
    const Tensor& input = backward.operands[1];
    const Tensor& weights = backward.operands[2];
    const Tensor& g = backward.upstream();
    return std::vector<Gradient>{{},
                                 correlate(g, conj(weights), slides, input.shape()),
                                 filter_gradient(g, conj(input), slides, weights)};
  })[0];
}

// The operands of conv or conv_transpose, with the filter's names and a dimension for the groups.
struct Aligned {
  Tensor x;
  Tensor filter;
  Shape taps;
  Shape grouped_result;  // With the input's spatial sizes, as is `result`.
  Shape result;
};

std::string_view without_underscores(std::string_view name) {
  return name.substr(std::min(name.find_first_not_of('_'), name.size()));
}

Aligned align(std::string_view operation, const Tensor& x, const Tensor& filter, Index groups,
              bool is_transposed) {
  const int rank = filter.shape().ndims() - 2;
  if (rank < 1)
    fail("{}: the filter {} must have taps and two dimensions of channels", operation,
         to_string(filter));
  spatial_dims(operation, x, rank);
  const Dimension& channels = x.shape().dims().back();
  const Dimension& inner = filter.shape()[rank];
  const Dimension& outer = filter.shape()[rank + 1];
  if (groups < 1 || outer.size % groups != 0) {
    fail(R"({}: "{}" of the filter {} doesn't fall into {} groups)", operation, outer.name,
         to_string(filter), groups);
  }
  const Dimension outer_part{outer.name, outer.size / groups};
  const Dimension& reads = is_transposed ? outer_part : inner;
  const Dimension& writes = is_transposed ? inner : outer_part;
  if (channels.size != reads.size * groups ||
      without_underscores(channels.name) != without_underscores(reads.name)) {
    fail("{}: the channels of the input {} don't match those of the filter {}{}", operation,
         to_string(x), to_string(filter), groups > 1 ? fmt::format(" in {} groups", groups) : "");
  }
  const Shape rest = x.shape() - Shape{channels};
  const Shape group =
      groups > 1 ? Shape{{(rest + filter.shape()).unused_name("_group"), groups}} : Shape();
  const DType dtype = prim::common_type({x, filter});
  return {reshape(cast(x, dtype), rest + group + Shape{reads}),
          replace_dimensions(cast(filter, dtype), outer, group + Shape{outer_part}),
          filter.shape() - Shape{inner, outer}, rest + group + Shape{writes},
          rest + Shape{{writes.name, writes.size * groups}}};
}

}  // namespace

Tensor conv(const Tensor& x, const Tensor& filter, const ConvolutionOptions& options) {
  const Aligned aligned = align("conv", x, filter, options.groups, false);
  const Slides slides =
      plan_slides("conv", spatial_dims("conv", x, aligned.taps.ndims()), aligned.taps,
                  options.strides, options.dilations, options.padding);
  return reshape(correlate(aligned.x, aligned.filter, slides, slid(aligned.grouped_result, slides)),
                 slid(aligned.result, slides));
}

Tensor conv_transpose(const Tensor& x, const Tensor& filter, const ConvolutionOptions& options) {
  constexpr std::string_view kName = "conv_transpose";
  Aligned aligned = align(kName, x, filter, options.groups, true);
  const int rank = aligned.taps.ndims();
  const Shape given = spatial_dims(kName, x, rank);
  const Extents strides = per_dimension(kName, "strides", options.strides, rank);
  const Extents dilations = per_dimension(kName, "dilations", options.dilations, rank);
  const auto* listed = std::get_if<1>(&options.padding);
  const bool is_same = listed == nullptr && std::toupper(std::get<0>(options.padding)[0]) == 'S';
  Shape spatial = given;
  for (int i = 0; i < rank; ++i) {
    const Index span = (aligned.taps[i].size - 1) * dilations[i] + 1;
    Index last = is_same ? strides[i] : std::max(span, strides[i]);
    if (listed != nullptr && i < std::ssize(*listed))
      last = span - (*listed)[i].first - (*listed)[i].second;
    const Index size = (given[i].size - 1) * strides[i] + last;
    if (size < 1 || given[i].size < 1)
      fail(R"({}: nothing is left of dimension "{}")", kName, given[i].name);
    spatial = spatial.resize_dimension(given[i], size);
    aligned.grouped_result = aligned.grouped_result.resize_dimension(given[i], size);
    aligned.result = aligned.result.resize_dimension(given[i], size);
  }
  const Slides slides =
      plan_slides(kName, spatial, aligned.taps, strides, dilations, options.padding);
  return reshape(spread(aligned.x, aligned.filter, slides, aligned.grouped_result), aligned.result);
}

}  // namespace einloom
