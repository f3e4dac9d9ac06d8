#include "einloom/prim/callback.h"

#include "einloom/base/fail.h"

namespace einloom {

Shard::Shard(const std::vector<Factor>& factors, const Box& box, std::vector<Extents> output_shapes)
    : output_shapes_(std::move(output_shapes)) {
  for (std::size_t i = 0; i < box.size(); ++i) {
    parts_.emplace_back(Dimension{factors[i].name, factors[i].extent}, box[i]);
  }
}

Interval Shard::interval(const DimensionRef& dim) const {
  for (const auto& [own, part] : parts_) {
    if (own.name == dim.name && own.size == dim.size.value_or(own.size)) return part;
  }
  fail(R"(no input or output of this operation has dimension "{}")", dim.name);
}

}  // namespace einloom
