#pragma once

#include <functional>
#include <string>
#include <vector>

#include "einloom/base/array.h"
#include "einloom/base/box.h"
#include "einloom/ir/primitive.h"

namespace einloom {

/// One processor's part of a user's operation.
class Shard {
 public:
  Shard(const std::vector<Factor>& factors, const Box& box, std::vector<Extents> output_shapes);

  /// The global index of this part's first entry along a dimension.
  Index offset(const DimensionRef& dim) const { return interval(dim).begin; }
  Index size(const DimensionRef& dim) const { return interval(dim).size(); }
  /// The shapes of the arrays to return.
  const std::vector<Extents>& output_shapes() const { return output_shapes_; }

 private:
  Interval interval(const DimensionRef& dim) const;

  std::vector<std::pair<Dimension, Interval>> parts_;
  std::vector<Extents> output_shapes_;
};

/// The inputs are valid only during the call, and must not be changed.
using ShardFunction = std::function<std::vector<Array>(const Shard&, const std::vector<Array>&)>;

namespace prim {

/// Runs a user's function on each shard, in the host's memory.
class Callback : public Primitive {
 public:
  Callback(std::string name, Signature signature, ShardFunction function)
      : signature(std::move(signature)), function(std::move(function)), name_(std::move(name)) {}
  std::string_view name() const override { return name_; }
  int flops_per_point() const override { return 1; }

  const Signature signature;
  const ShardFunction function;

 private:
  std::string name_;
};

}  // namespace prim
}  // namespace einloom
