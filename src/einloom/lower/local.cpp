#include "einloom/lower/local.h"

#include "einloom/prim/concat.h"
#include "einloom/prim/cumulate.h"
#include "einloom/prim/input.h"
#include "einloom/prim/map.h"
#include "einloom/prim/reduce.h"
#include "einloom/prim/split.h"
#include "einloom/prim/top_k.h"
#include "einloom/prim/view.h"

namespace einloom {
namespace {

Source operand_by_factors(const LocalNode& local, std::size_t operand) {
  return local.operands[operand].source.through(local.node.signature.operands[operand]);
}

Source emit_loop(ProgramBuilder& builder, const LocalNode& local, ScalarFunction function,
                 std::optional<Combiner> combiner) {
  const auto& [dtype, box] = local.results[0];
  Source result = builder.allocate(dtype, box);
  LoopBuilder loop(builder, local.factors);
  std::vector<int> operands;
  operands.reserve(local.operands.size());
  for (std::size_t i = 0; i < local.operands.size(); ++i) {
    operands.push_back(loop.load(operand_by_factors(local, i)));
  }
  const int value = loop.apply(function, dtype, operands);
  std::move(loop).store(value, result.through(local.node.signature.results[0]), combiner);
  return result;
}

bool is_translation(IndexMap map) {
  for (IndexExpr& expr : map) expr.offset = 0;
  return map == identity_map(static_cast<int>(map.size()));
}

Source emit_unview(ProgramBuilder& builder, const LocalNode& local, Scalar fill) {
  const auto& [dtype, box] = local.results[0];
  const IndexMap& map = local.node.signature.results[0];
  const Extents extents = sizes_of(local.factors);
  const Source source = local.operands[0].source;
  // A part that has no padding in it is a view.
  if (map.size() == extents.size() && image(map, local.factors) == box && is_translation(map)) {
    IndexMap inverse = map;
    for (IndexExpr& expr : inverse) expr.offset = -expr.offset;
    return source.through(inverse);
  }
  Source result = builder.allocate(dtype, box);
  const Source destination = result.through(map);

  // One loop can't write an element twice, so colliding factors are stepped through from outside.
  Extents outer(extents.size(), 1);
  for (const IndexExpr& expr : map) {
    for (const int loop : colliding_loops(expr, extents)) outer[loop] = extents[loop];
  }
  const bool collides = element_count(outer) > 1;
  if (collides || volume(local.factors) < volume(box)) {
    builder.mark_rewritten(result);
    builder.copy(result, {dtype, fill}, box);
  }
  if (!collides) {
    builder.copy(destination, source, local.factors);
    return result;
  }
  Extents position(outer.size());
  do {
    Box slab = local.factors;
    for (std::size_t loop = 0; loop < slab.size(); ++loop) {
      const Index index = slab[loop].begin + position[loop];
      if (outer[loop] > 1) slab[loop] = {index, index + 1};
    }
    builder.accumulate(destination, source, slab, Combiner::Sum);
  } while (next_position(position, outer));
  return result;
}

Source emit_concat(ProgramBuilder& builder, const LocalNode& local, int axis) {
  std::vector<Fragment> fragments;
  for (std::size_t i = 0; i < local.operands.size(); ++i) {
    Box box = local.operands[i].box;
    if (is_empty(box)) continue;
    const Index start = -local.node.signature.operands[i][axis].offset;
    box[axis] = {box[axis].begin + start, box[axis].end + start};
    fragments.push_back({std::move(box), operand_by_factors(local, i)});
  }
  return assemble(builder, local.results[0].box, local.results[0].dtype, fragments, {}, 0);
}

std::vector<Source> emit_split(const LocalNode& local, int axis) {
  std::vector<Source> parts;
  parts.reserve(local.results.size());
  for (IndexMap map : local.node.signature.results) {
    map[axis].offset = -map[axis].offset;
    parts.push_back(local.operands[0].source.through(map));
  }
  return parts;
}

// The positions that the only part has found.
Source skip_merge(const LocalNode& local) {
  IndexMap map = identity_map(static_cast<int>(local.results[0].box.size()));
  map.insert(map.end() - 1, IndexExpr());
  return local.operands[1].source.through(map);
}

std::vector<Source> emit_kernel_call(ProgramBuilder& builder, const LocalNode& local) {
  const Signature& signature = local.node.signature;
  std::vector<Source> inputs;
  for (std::size_t i = 0; i < local.operands.size(); ++i) {
    const auto& [box, source] = local.operands[i];
    inputs.push_back(builder.in_memory(source, box).through(signature.operands[i]));
  }
  inputs.insert(inputs.end(), local.later_tables.begin(), local.later_tables.end());
  std::vector<Source> results;
  std::vector<Source> outputs;
  for (std::size_t i = 0; i < local.results.size(); ++i) {
    results.push_back(builder.allocate(local.results[i].dtype, local.results[i].box));
    outputs.push_back(results.back().through(signature.results[i]));
  }
  const DType accumulator = signature.accumulator.value_or(accumulator_type(results[0].dtype));
  builder.call({local.primitive, origin_of(local.factors), accumulator}, local.factors, inputs,
               outputs);
  return results;
}

}  // namespace

std::vector<Source> emit_local(ProgramBuilder& builder, const LocalNode& local) {
  if (is_empty(local.factors)) {
    std::vector<Source> identities;
    identities.reserve(local.results.size());
    for (const LocalNode::Result& result : local.results) {
      identities.push_back(
          {result.dtype, identity_of(local.node.signature.combiner, result.dtype)});
    }
    return identities;
  }
  const Primitive* primitive = local.primitive.get();
  if (const auto* map = dynamic_cast<const prim::Map*>(primitive)) {
    return {emit_loop(builder, local, map->function, {})};
  }
  if (dynamic_cast<const prim::View*>(primitive) != nullptr) return {operand_by_factors(local, 0)};
  if (const auto* reduce = dynamic_cast<const prim::Reduce*>(primitive)) {
    return {emit_loop(builder, local, ScalarFunction::Cast, reduce->combiner)};
  }
  if (const auto* iota = dynamic_cast<const prim::Iota*>(primitive)) {
    return {{DType::Int64, iota->expr}};
  }
  if (const auto* unview = dynamic_cast<const prim::Unview*>(primitive)) {
    return {emit_unview(builder, local, unview->fill)};
  }
  if (const auto* concat = dynamic_cast<const prim::Concat*>(primitive)) {
    return {emit_concat(builder, local, concat->axis)};
  }
  if (const auto* split = dynamic_cast<const prim::SplitAxis*>(primitive)) {
    return emit_split(local, split->axis);
  }
  if (dynamic_cast<const prim::MergeTopK*>(primitive) != nullptr && local.factors[0].size() == 1) {
    return {skip_merge(local)};
  }
  if (dynamic_cast<const prim::Cumulate*>(primitive) != nullptr && local.factors[2].size() == 1) {
    LocalNode alone = local;  // One part needs no totals, which then are dead code.
    alone.operands[1].source.elements = Scalar(0);
    return emit_kernel_call(builder, alone);
  }
  return emit_kernel_call(builder, local);
}

}  // namespace einloom
