#include "einloom/ops/tensor_einsum.h"

#include <algorithm>
#include <map>
#include <set>

#include "einloom/base/fail.h"
#include "einloom/ops/named_einsum.h"
#include "einloom/prim/contract.h"
#include "einloom/prim/map.h"
#include "einloom/prim/view.h"

namespace einloom {
namespace {

// Gives each label a dimension, and so turns a positional contraction into a named one. Labels keep
// their operands' names wherever they can, because layout rules split dimensions by name.
class NamedLabels {
 public:
  NamedLabels(const ResolvedEinsum& einsum, const std::vector<Tensor>& operands)
      : einsum_(einsum), operands_(operands), dims_(einsum.network.sizes.size()) {
    std::vector<std::string> wanted(dims_.size());
    for (std::size_t i = operands.size(); i-- > 0;) {
      for (int axis = operands[i].shape().ndims(); axis-- > 0;) {
        const int label = einsum.operand_axes[i][axis];
        if (label != kBroadcastAxis) wanted[label] = operands[i].shape()[axis].name;
      }
    }
    taken_.insert(wanted.begin(), wanted.end());
    const auto name_once = [&](int label) {
      if (dims_[label].name.empty())
        dims_[label] = {claim(wanted[label]), einsum.network.sizes[label]};
    };
    std::ranges::for_each(einsum.network.output, name_once);
    for (const Labels& labels : einsum.network.operands) std::ranges::for_each(labels, name_once);
  }

  // Takes diagonals and drops broadcast axes.
  Tensor operand(std::size_t i) const {
    const InternalScope scope(operands_[i].graph());
    const Labels& labels = einsum_.network.operands[i];
    return prim::view(operands_[i], shape_of(labels), axes_map(einsum_.operand_axes[i], labels));
  }

  Shape output_shape() const { return shape_of(einsum_.network.output); }

  // Spreads the network's output along the diagonals of the result.
  Tensor result(const Tensor& output) {
    if (einsum_.output_axes == einsum_.network.output) return output;
    std::vector<Dimension> dims;
    for (const int label : einsum_.output_axes) {
      Dimension dim = dims_[label];
      if (std::ranges::count(dims, dim) > 0) dim.name = with_suffix(dim.name);
      dims.push_back(std::move(dim));
    }
    return prim::unview(output, dims, axes_map(einsum_.output_axes, einsum_.network.output));
  }

 private:
  std::string claim(const std::string& name) {
    return claimed_.insert(name).second ? name : with_suffix(name);
  }

  std::string with_suffix(const std::string& stem) {
    while (true) {
      std::string name = fmt::format("{}_{}", stem, ++suffixes_[stem]);
      if (taken_.insert(name).second) return name;
    }
  }

  Shape shape_of(const Labels& labels) const {
    std::vector<Dimension> dims;
    for (const int label : labels) dims.push_back(dims_[label]);
    return dims;
  }

  static IndexMap axes_map(const Labels& axes, const Labels& loops) {
    IndexMap map(axes.size());
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      if (axes[axis] == kBroadcastAxis) continue;
      map[axis] =
          IndexExpr::of(static_cast<int>(std::ranges::find(loops, axes[axis]) - loops.begin()));
    }
    return map;
  }

  const ResolvedEinsum& einsum_;
  const std::vector<Tensor>& operands_;
  std::vector<Dimension> dims_;  // By label.
  std::set<std::string> taken_;  // Wanted by some label, or made with a suffix.
  std::set<std::string> claimed_;
  std::map<std::string, int> suffixes_;
};

}  // namespace

Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands,
              const TensorEinsumOptions& options) {
  std::vector<Extents> shapes;
  std::vector<DType> dtypes;
  for (const Tensor& operand : operands) {
    expect_graph("einsum", operand, operands[0].graph());
    shapes.push_back(operand.shape().to_integer_list());
    dtypes.push_back(operand.dtype());
  }
  const ResolvedEinsum resolved = resolve_einsum(parse_equation(equation), shapes);
  const DType dtype = einsum_types(dtypes, options.dtype, {}, options.casting).result;

  NamedLabels labels(resolved, operands);
  std::vector<Tensor> named;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Tensor operand = labels.operand(i);
    named.push_back(can_cast(dtypes[i], dtype, Casting::Safe) ? operand : cast(operand, dtype));
  }
  return labels.result(contract_network(named, labels.output_shape(), dtype, options.optimize));
}

Tensor dot_general(const Tensor& lhs, const Tensor& rhs, const DotDimensions& dimensions,
                   const DotOptions& options) {
  expect_graph("dot_general", rhs, lhs.graph());
  const ResolvedEinsum resolved =
      resolve_dot_general(lhs.shape().to_integer_list(), rhs.shape().to_integer_list(), dimensions);
  const ContractionTypes types =
      dot_general_types(lhs.dtype(), rhs.dtype(), options.preferred_element_type);
  const std::vector<Tensor> operands{lhs, rhs};
  const NamedLabels labels(resolved, operands);
  const Tensor left = labels.operand(0);
  const Tensor right = labels.operand(1);
  return prim::contract(left, right, labels.output_shape(), types.result, types.accumulator);
}

}  // namespace einloom
