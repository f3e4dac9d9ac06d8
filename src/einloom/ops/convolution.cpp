#include "einloom/ops/convolution.h"

#include <numeric>
#include <utility>

#include "einloom/base/fail.h"
#include "einloom/ops/creation.h"
#include "einloom/ops/elementwise.h"
#include "einloom/ops/reshape.h"
#include "einloom/prim/alias.h"
#include "einloom/prim/concat.h"
#include "einloom/prim/contract.h"
#include "einloom/prim/reduce.h"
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

// The entries whose index leaves `phase` when divided by the stride. Only every few taps reach
// them, and with those taps reversed they are a correlation of stride 1.
struct Phase {
  Slides slides;
  Tensor filter;
};

// Nothing, if no tap reaches them.
std::optional<Phase> plan_phase(const Tensor& filter, const Slides& slides, const Extents& phase) {
  Slides dense;
  Shape taps = filter.shape();
  IndexMap to_filter = identity_map(taps.ndims());
  for (int i = 0; i < std::ssize(slides); ++i) {
    const auto& [dim, all_taps, stride, dilation, before, count] = slides[i];
    const Index common = std::gcd(stride, dilation);
    Index last = all_taps.size - 1;
    while (last >= 0 && (phase[i] + before - last * dilation) % stride != 0) --last;
    if (last < 0) return std::nullopt;
    const Dimension used{all_taps.name, last / (stride / common) + 1};
    taps = taps.resize_dimension(all_taps, used.size);
    to_filter[i] = {{{i, -stride / common}}, last};
    dense.push_back({{dim.name, count},
                     used,
                     1,
                     dilation / common,
                     (last * dilation - phase[i] - before) / stride,
                     divide_up(dim.size, stride)});
  }
  return Phase{dense, prim::view(filter, taps, to_filter)};
}

// In C order, each of shape `part`. They share one padded copy of `y`.
std::vector<Tensor> spread_phases(const Tensor& y, const Tensor& filter, const Slides& slides,
                                  const Extents& strides, const Shape& part) {
  std::vector<std::optional<Phase>> phases;
  std::vector<Slides> all_slides;
  Extents position(slides.size());
  do {
    if (const auto& phase = phases.emplace_back(plan_phase(filter, slides, position)))
      all_slides.push_back(phase->slides);
  } while (next_position(position, strides));
  const std::vector<Tensor> windows = windows_of_each(y, all_slides);
  std::vector<Tensor> parts;
  parts.reserve(phases.size());
  auto next = windows.begin();
  for (const std::optional<Phase>& phase : phases) {
    parts.push_back(phase ? prim::contract(*next++, phase->filter, part, y.dtype())
                          : zeros(y.mesh(), part, y.dtype()));
  }
  return parts;
}

Tensor interleave_phases(const Tensor& y, const Tensor& filter, const Slides& slides,
                         const Shape& shape) {
  Shape part = shape;
  Extents strides;
  for (const Slide& slide : slides) {
    part = part.resize_dimension(slide.dim, divide_up(slide.dim.size, slide.stride));
    strides.push_back(slide.stride);
  }
  if (element_count(strides) == 1) return spread_phases(y, filter, slides, strides, shape)[0];

  // With a dimension for each stride, lowering lets the products write straight into the result.
  const InternalScope internal(y.graph());
  std::vector<Tensor> parts = spread_phases(y, filter, slides, strides, part);
  Shape rounded = part;
  IndexMap interleaving = identity_map(part.ndims());
  for (auto i = std::ssize(slides); i-- > 0;) {
    const Shape known = parts[0].shape();
    const Dimension phase{known.unused_name("_phase"), 1};
    std::vector<Tensor> joined;
    std::vector<Tensor> row;
    for (const Tensor& one : parts) {
      row.push_back(prim::broadcast(one, known + Shape{phase}));
      if (std::ssize(row) == strides[i])
        joined.push_back(prim::concat(std::exchange(row, {}), phase.name, phase.name));
    }
    parts = std::move(joined);
    const int axis = part.axis_of(slides[i].dim.name);
    interleaving[axis].terms = {{axis, strides[i]}, {known.ndims()}};
    rounded = rounded.resize_dimension(part[axis], part[axis].size * strides[i]);
  }
  return prim::view(prim::unview(parts[0], rounded, interleaving), shape,
                    identity_map(shape.ndims()));
}

Tensor spread(const Tensor& y, const Tensor& filter, const Slides& slides, const Shape& shape) {
  const Tensor x = interleave_phases(y, filter, slides, shape);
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

Slides pool_slides(std::string_view operation, const Tensor& x, const Extents& window,
                   const PoolOptions& options) {
  const Shape spatial = spatial_dims(operation, x, static_cast<int>(window.size()));
  Shape taps;
  for (const Index size : window)
    taps = taps + Shape{{(x.shape() + taps).unused_name("_tap"), size}};
  return plan_slides(operation, spatial, taps, options.strides.empty() ? window : options.strides,
                     {}, options.padding);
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

Tensor max_pool(const Tensor& x, const Extents& window, const PoolOptions& options) {
  const Slides slides = pool_slides("max_pool", x, window, options);
  const Tensor windows = windows_of(x, slides, identity_of(Combiner::Max, x.dtype()));
  // The gradient stores tensors of this shape, in which each tap has a dense image.
  const Shape pooled = slid(x.shape(), slides);
  const Shape image(std::vector(pooled.end() - 1 - std::ssize(slides), pooled.end()));
  return prim::reduce(prim::broadcast(windows, windows.shape() - image + image), pooled,
                      Combiner::Max);
}

Tensor avg_pool(const Tensor& x, const Extents& window, const PoolOptions& options) {
  const Slides slides = pool_slides("avg_pool", x, window, options);
  const auto sum = [&](const Tensor& terms) {
    return prim::reduce(windows_of(terms, slides), slid(terms.shape(), slides));
  };
  const Tensor wide = widen(x);
  const Shape spatial = spatial_dims("avg_pool", x, static_cast<int>(window.size()));
  return narrow_like(sum(wide) / sum(ones(x.mesh(), spatial, real_type(wide.dtype()))), x);
}

}  // namespace einloom
