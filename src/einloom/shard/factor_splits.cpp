#include "einloom/shard/factor_splits.h"

namespace einloom {

std::vector<Split> split_factors(const Grid& grid, const std::vector<Factor>& factors,
                                 const Placement* inherited) {
  std::vector<Split> splits;
  splits.reserve(factors.size());
  for (const Factor& factor : factors) splits.push_back({factor.extent});
  const auto longest_parallel = [&]() -> Split* {
    Split* best = nullptr;
    Index longest = 1;
    for (std::size_t i = 0; i < factors.size(); ++i) {
      const Index length = splits[i].extent / grid.count(splits[i].axes);
      if (factors[i].role != Role::Parallel || length <= longest) continue;
      best = &splits[i];
      longest = length;
    }
    return best;
  };
  MeshAxes taken;
  const auto claim = [&](std::size_t factor, const MeshAxes& axes) {
    for (const int axis : axes) {
      Split* split = factors[factor].role == Role::Whole ? longest_parallel() : &splits[factor];
      if (split == nullptr || overlap(taken, {axis})) continue;
      split->axes.push_back(axis);
      taken.push_back(axis);
    }
  };
  for (const Role role : {Role::Parallel, Role::Reduced, Role::Whole}) {
    for (std::size_t i = 0; i < factors.size(); ++i) {
      if (factors[i].role == role) claim(i, grid.axes_of(factors[i].name));
    }
  }
  static_assert(kMaxProcessors <= kMostParts);
  for (std::size_t i = 0; i < factors.size(); ++i) {
    const Role role = factors[i].role;
    if (role != Role::OwnPart && role != Role::EveryPart) continue;
    const MeshAxes axes = grid.axes_of(factors[i].name);
    splits[i] = {grid.count(axes), role == Role::OwnPart ? axes : MeshAxes()};
  }
  for (std::size_t i = 0; inherited != nullptr && i < inherited->axes.size(); ++i) {
    claim(i, inherited->axes[i].mesh_axes());
  }
  return splits;
}

void avoid_sparse_partials(const Grid& grid, const Signature& scatter, std::vector<Split>& splits) {
  std::vector<Split> whole = splits;
  for (std::size_t i = 0; i < whole.size(); ++i) {
    if (scatter.factors[i].role == Role::Reduced) whole[i].axes.clear();
  }
  const Box own = parts_of(whole, grid, grid.coordinates(0));
  const auto elements = [&](const IndexMap& map) { return volume(image(map, own)); };
  // An all-reduce moves each element twice.
  if (elements(scatter.operands[0]) / 2 + elements(scatter.operands[1]) / 2 <=
      elements(scatter.results[0])) {
    splits = std::move(whole);
  }
}

}  // namespace einloom
