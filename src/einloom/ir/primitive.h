#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "einloom/ir/signature.h"
#include "einloom/ir/tensor.h"

namespace einloom {

/// Absent where nothing flows.
using Gradient = std::optional<Tensor>;

/// A node, as its gradient rule sees it.
struct Backward {
  const Signature& signature;
  std::vector<Tensor> operands;
  std::vector<Tensor> results;
  std::vector<Gradient> result_gradients;  ///< At least one is present.
  std::vector<bool> wanted;                ///< By operand.

  /// The gradient of the only result that has one.
  const Tensor& upstream() const;
};

/// What a node does, apart from the indexing that its signature describes. It must hold no Tensor,
/// which would keep its own graph alive.
class Primitive {
 public:
  virtual ~Primitive() = default;

  virtual std::string_view name() const = 0;

  /// The gradients of the wanted operands. The caller sums, broadcasts, transposes and casts each,
  /// by name, to its operand's shape and type.
  virtual std::vector<Gradient> gradients(const Backward& backward) const;

  /// Whether the results count as constants, so that their users' rules aren't asked.
  virtual bool blocks_gradient() const { return false; }

  /// Whether partial results under `combiner`, one for every operand, give a partial result.
  virtual bool is_linear(Combiner /*combiner*/) const { return false; }

  /// Whether the node may read operands from other meshes.
  virtual bool crosses_meshes() const { return false; }

  /// The floating-point operations at each point of the factors.
  virtual int flops_per_point() const { return 0; }

 protected:
  /// The rule for one operand, for primitives whose operands' gradients share no work.
  virtual Gradient gradient(const Backward& /*backward*/, int /*operand*/) const { return {}; }
};

struct ResultType {
  DType dtype;
  Shape shape;
  std::optional<int> mesh;  ///< If it isn't the node's.
};

/// Appends a node, and returns its results.
std::vector<Tensor> add_node(const Mesh& mesh, std::shared_ptr<const Primitive> primitive,
                             const std::vector<Tensor>& operands, std::vector<ResultType> results,
                             Signature signature);

/// Appends a node that has no factors, because the planner knows its primitive.
std::vector<Tensor> add_opaque_node(const Mesh& mesh, std::shared_ptr<const Primitive> primitive,
                                    const std::vector<Tensor>& operands,
                                    std::vector<ResultType> results);

}  // namespace einloom
