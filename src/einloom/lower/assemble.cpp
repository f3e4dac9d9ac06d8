#include "einloom/lower/assemble.h"

#include <algorithm>
#include <map>

namespace einloom {
namespace {

bool any_overlap(const std::vector<Box>& boxes) {
  for (std::size_t i = 0; i < boxes.size(); ++i) {
    for (std::size_t j = 0; j < i; ++j) {
      if (!is_empty(intersect(boxes[i], boxes[j]))) return true;
    }
  }
  return false;
}

}  // namespace

Source assemble(ProgramBuilder& builder, const Box& box, DType dtype,
                const std::vector<Fragment>& fragments, std::optional<Combiner> combiner,
                Scalar fill) {
  if (fragments.empty()) return {dtype, fill};
  const Source& first = fragments[0].source;
  const auto adds_nothing = [&](const Fragment& fragment) {
    const auto* constant = std::get_if<Scalar>(&fragment.source.elements);
    return combiner == Combiner::Sum && constant != nullptr &&
           constant->as<std::complex<double>>() == 0.0;
  };
  if (fragments[0].box == box && first.dtype == dtype &&
      std::all_of(fragments.begin() + 1, fragments.end(), adds_nothing))
    return first;

  std::map<Box, std::vector<const Source*>> terms;
  for (const Fragment& fragment : fragments) terms[fragment.box].push_back(&fragment.source);
  std::vector<Box> regions;
  Index covered = 0;
  for (const auto& [region, sources] : terms) {
    regions.push_back(region);
    covered += volume(region);
  }

  if (combiner && any_overlap(regions)) {
    const Source sum = builder.allocate(first.dtype, box);
    builder.copy(sum, {first.dtype, fill}, box);
    for (const auto& [region, source] : fragments)
      builder.accumulate(sum, source, region, *combiner);
    return assemble(builder, box, dtype, {{box, sum}}, {}, fill);
  }

  Source shard = builder.allocate(dtype, box);
  for (const auto& [region, sources] : terms) {
    LoopBuilder loop(builder, region);
    int value = loop.load(*sources[0]);
    for (std::size_t i = 1; i < sources.size(); ++i) {
      value = loop.combine(combiner.value_or(Combiner::Sum), value, loop.load(*sources[i]));
    }
    std::move(loop).store(value, shard);
  }
  if (covered < volume(box)) {
    for (const Box& gap : subtract(box, regions)) builder.copy(shard, {dtype, fill}, gap);
  }
  return shard;
}

}  // namespace einloom
