#include <algorithm>

#include "einloom/ops/convolution.h"
#include "einloom/ops/creation.h"
#include "einloom/ops/elementwise.h"
#include "einloom/ops/phases.h"
#include "einloom/prim/alias.h"
#include "einloom/prim/reduce.h"
#include "einloom/prim/view.h"

namespace einloom {
namespace {

std::vector<Slide> pool_slides(std::string_view operation, const Tensor& x, const Extents& window,
                               const PoolOptions& options) {
  const Shape spatial = spatial_dims(operation, x, static_cast<int>(window.size()));
  Shape taps;
  for (const Index size : window)
    taps = taps + Shape{{(x.shape() + taps).unused_name("_tap"), size}};
  return plan_slides(operation, spatial, taps, options.strides.empty() ? window : options.strides,
                     {}, options.padding);
}

// The chain rule would then store a gradient for each tap, and add them up one after another.
bool windows_overlap(const std::vector<Slide>& slides) {
  return std::ranges::any_of(
      slides, [](const Slide& slide) { return slide.count > 1 && slide.span() > slide.stride; });
}

// Ties share the gradient `g` of their maximum `y`.
Tensor max_pool_gradient(const Tensor& x, const Tensor& y, const Tensor& g,
                         const std::vector<Slide>& slides) {
  const Tensor windows = windows_of(x, slides, identity_of(Combiner::Max, x.dtype()));
  const Tensor peak = widen(y);
  const Tensor ties = prim::reduce(cast(equal(widen(windows), peak), peak.dtype()), y.shape());

  Shape rounded = x.shape();
  for (const Slide& slide : slides)
    rounded = rounded.resize_dimension(slide.dim, round_up(slide.dim.size, slide.stride));
  const IndexMap in_place = identity_map(rounded.ndims());
  const InternalScope internal(x.graph());
  const Tensor padded = rounded == x.shape() ? x : prim::unview(x, rounded, in_place);
  const auto shares = [&](const Phase& phase, const std::vector<Tensor>& near) {
    IndexMap strided = in_place;
    for (std::size_t i = 0; i < slides.size(); ++i) {
      const int axis = x.shape().axis_of(slides[i].dim);
      strided[axis] = {{{axis, slides[i].stride}}, phase.remainders[i]};
    }
    const Tensor own = prim::broadcast(prim::view(padded, phase.shape, strided), near[0].shape());
    const Tensor terms = where(equal(widen(own), near[0]), near[1], 0);
    return narrow_like(prim::reduce(terms, phase.shape), x);
  };
  return spread_by_phases({peak, widen(g) / ties}, slides, x.shape(), x.dtype(), shares);
}

// In the type that `widen` gives.
Tensor window_sums(const Tensor& x, const std::vector<Slide>& slides) {
  const Shape pooled = slid(x.shape(), slides);
  if (!windows_overlap(slides)) return prim::reduce(widen(windows_of(x, slides)), pooled);
  const Tensor sums = prim::reduce(windows_of(widen(x), slides), pooled);
  return prim::alias({sums}, {x}, [slides](const Backward& backward) {
    const Tensor& input = backward.operands[1];
    const auto sum = [&](const Phase& phase, const std::vector<Tensor>& near) {
      return cast(prim::reduce(near[0], phase.shape), input.dtype());
    };
    return std::vector<Gradient>{
        {}, spread_by_phases({backward.upstream()}, slides, input.shape(), input.dtype(), sum)};
  })[0];
}

}  // namespace

Tensor max_pool(const Tensor& x, const Extents& window, const PoolOptions& options) {
  const std::vector<Slide> slides = pool_slides("max_pool", x, window, options);
  const Tensor windows = windows_of(x, slides, identity_of(Combiner::Max, x.dtype()));
  // The chain rule stores tensors of this shape, in which each tap has a dense image.
  const Shape pooled = slid(x.shape(), slides);
  const Shape image(std::vector(pooled.end() - 1 - std::ssize(slides), pooled.end()));
  Tensor y = prim::reduce(prim::broadcast(windows, windows.shape() - image + image), pooled,
                          Combiner::Max);
  if (!windows_overlap(slides)) return y;
  return prim::alias({y}, {x}, [slides](const Backward& backward) {
    return std::vector<Gradient>{
        {},
        max_pool_gradient(backward.operands[1], backward.results[0], backward.upstream(), slides)};
  })[0];
}

Tensor avg_pool(const Tensor& x, const Extents& window, const PoolOptions& options) {
  const std::vector<Slide> slides = pool_slides("avg_pool", x, window, options);
  const Tensor sums = window_sums(x, slides);
  const Shape spatial = spatial_dims("avg_pool", x, static_cast<int>(window.size()));
  return narrow_like(sums / window_sums(ones(x.mesh(), spatial, real_type(sums.dtype())), slides),
                     x);
}

}  // namespace einloom
