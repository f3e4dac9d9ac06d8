#include "einloom/ops/named_einsum.h"

#include <algorithm>
#include <map>

#include "einloom/base/fail.h"
#include "einloom/ops/einsum/equation.h"
#include "einloom/ops/einsum/types.h"
#include "einloom/prim/contract.h"
#include "einloom/prim/map.h"
#include "einloom/prim/reduce.h"

namespace einloom {
namespace {

// Numbers the dimensions of a network, of which there may be more than one shape can hold.
class DimensionLabels {
 public:
  explicit DimensionLabels(const std::vector<Tensor>& xs) {
    for (const Tensor& x : xs) {
      for (const Dimension& dim : x.shape()) {
        const auto [entry, is_new] = label_by_name_.try_emplace(dim.name, dims_.size());
        if (is_new) dims_.push_back({dim, x, 0});
        Use& use = dims_[entry->second];
        if (use.dim != dim) merge("einsum", use.first.shape(), x.shape());  // Throws.
        ++use.count;
      }
    }
  }

  int label_of(const DimensionRef& dim) const {
    const auto found = label_by_name_.find(dim.name);
    if (found == label_by_name_.end()) fail(R"(einsum: no operand has dimension "{}")", dim.name);
    dims_[found->second].first.shape().axis_of(dim);  // Checks the size.
    return found->second;
  }

  template <class Dimensions>
  Labels labels_of(const Dimensions& dims) const {
    Labels labels;
    for (const auto& dim : dims) labels.push_back(label_of(dim));
    return labels;
  }

  Shape shape_of(const Labels& labels) const {
    std::vector<Dimension> dims;
    for (const int label : labels) dims.push_back(dims_[label].dim);
    return dims;
  }

  /// The dimensions that `reduced` lacks or, without it, those that occur once.
  Shape kept(const std::optional<DimensionRefs>& reduced) const {
    const Labels dropped = reduced ? labels_of(reduced->entries()) : Labels();
    Labels labels;
    for (int label = 0; label < std::ssize(dims_); ++label) {
      const bool keep = reduced ? std::ranges::count(dropped, label) == 0 : dims_[label].count == 1;
      if (keep) labels.push_back(label);
    }
    return shape_of(labels);
  }

  Extents sizes() const {
    Extents sizes;
    for (const Use& use : dims_) sizes.push_back(use.dim.size);
    return sizes;
  }

 private:
  struct Use {
    Dimension dim;
    Tensor first;
    int count;
  };
  std::vector<Use> dims_;
  std::map<std::string, int> label_by_name_;
};

}  // namespace

Tensor einsum(const std::vector<Tensor>& xs, const std::optional<DimensionRefs>& output_shape,
              const std::optional<DimensionRefs>& reduced_dims) {
  if (xs.empty()) fail("einsum: the list of tensors is empty");
  if (xs.size() > kMaxOperands) fail("einsum: it may have at most {} operands.", kMaxOperands);
  const DimensionLabels labels(xs);
  const Shape shape = output_shape ? labels.shape_of(labels.labels_of(output_shape->entries()))
                                   : labels.kept(reduced_dims);
  if (output_shape && reduced_dims) {
    const Shape rest = labels.kept(reduced_dims);
    if (!std::ranges::is_permutation(rest, shape)) {
      fail("einsum: the reduced dimensions leave {}, but the output shape is {}", to_string(rest),
           to_string(shape));
    }
  }
  std::vector<DType> dtypes(xs.size());
  std::ranges::transform(xs, dtypes.begin(), &Tensor::dtype);
  return contract_network(xs, shape, einsum_types(dtypes).result);
}

Tensor contract_network(const std::vector<Tensor>& xs, const Shape& shape, DType dtype,
                        const OrderOptions& order) {
  const DimensionLabels labels(xs);
  Network network{.sizes = labels.sizes(), .output = labels.labels_of(shape)};
  for (const Tensor& x : xs) network.operands.push_back(labels.labels_of(x.shape()));

  const DType accumulator = accumulator_type(dtype);
  std::vector<Tensor> values = xs;
  const auto add_step = [&](const ContractionStep& step, DType result_type) {
    const Shape result = labels.shape_of(step.result);
    const Tensor& lhs = values[step.lhs];
    values.push_back(step.rhs
                         ? prim::contract(lhs, values[*step.rhs], result, result_type, accumulator)
                         : cast(prim::reduce(cast(lhs, accumulator), result), result_type));
  };
  const std::vector<ContractionStep> steps = order_contractions(network, order);
  {
    const InternalScope scope(xs[0].graph());
    for (std::size_t i = 0; i + 1 < steps.size(); ++i) add_step(steps[i], accumulator);
  }
  add_step(steps.back(), dtype);
  return values.back();
}

}  // namespace einloom
