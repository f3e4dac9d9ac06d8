#include <map>

#include "einloom/lower/local.h"
#include "einloom/lower/lower.h"
#include "einloom/shard/exchange.h"

namespace einloom {
namespace {

class Partitioner {
 public:
  Partitioner(const GraphData& graph, const Topology& topology, const Plan& plan)
      : graph_(graph),
        topology_(topology),
        plan_(plan),
        local_(topology.local_processors()),
        shards_(plan.holdings.size() * local_.size()) {}

  void emit(const Plan::Compute& compute) {
    const Node& node = graph_.nodes[compute.node];
    const Grid& grid = *plan_.holdings[compute.results[0]].placement.grid;
    builder_.node = compute.node;
    std::map<std::pair<Box, Extents>, int> first_with;
    for (const auto& [position, processor, coordinates] : members_of(grid)) {
      LocalNode local{node, parts_of(compute.factors, grid, coordinates)};
      Extents term;
      for (const int axis : compute.carried) term.push_back(coordinates[axis]);
      const auto [twin, is_first] = first_with.try_emplace({local.factors, term}, processor);
      if (!is_first) {
        for (const int result : compute.results)
          shard(result, processor) = shard(result, twin->second);
        continue;
      }
      for (std::size_t i = 0; i < compute.operands.size(); ++i) {
        const Box bounds = whole_box(graph_.values[node.operands[i]].shape.to_integer_list());
        local.operands.push_back(
            {intersect(image(node.signature.operands[i], local.factors), bounds),
             shard(compute.operands[i], processor)});
      }
      for (const int result : compute.results) {
        const Plan::Holding& holding = plan_.holdings[result];
        local.results.push_back({holding.dtype, holding.placement.box(coordinates)});
      }
      const auto* input = dynamic_cast<const prim::Input*>(node.primitive.get());
      std::vector<Source> results = input != nullptr && !is_empty(local.factors)
                                        ? std::vector{bind(*input, node.results[0], local.factors)}
                                        : emit_local(builder_, local);
      for (std::size_t i = 0; i < results.size(); ++i) {
        shard(compute.results[i], processor) = std::move(results[i]);
      }
    }
  }

  void emit(const Plan::Move& move) {
    const Placement& have = plan_.holdings[move.from].placement;
    const auto& [value, dtype, need] = plan_.holdings[move.to];
    const Exchange exchange(have, need);
    const auto combiner = have.partial.empty() ? std::nullopt : std::optional(have.combiner);
    builder_.node = graph_.values[value].node;
    std::map<Box, Source> assembled;
    for (const auto& [position, processor, coordinates] : members_of(*need.grid)) {
      const auto [entry, is_first] = assembled.try_emplace(need.box(coordinates));
      if (is_first) {
        std::vector<Fragment> fragments;
        for (const auto& [source, box] : exchange.pieces_for(position)) {
          fragments.push_back({box, shard(move.from, have.grid->processors()[source])});
        }
        entry->second = assemble(builder_, entry->first, dtype, fragments, combiner, move.fill);
      }
      shard(move.to, processor) = entry->second;
    }
  }

  void emit_output(int holding) {
    const ValueId id = plan_.holdings[holding].value;
    const Value& value = graph_.values[id];
    const Box box = whole_box(value.shape.to_integer_list());
    const Source output =
        allocate(OutputSlot{graph_.name_of(id), value.dtype, value.shape}, id, box);
    builder_.node = value.node;
    if (!is_empty(box)) builder_.copy(output, shard(holding, static_cast<int>(local_.begin)), box);
  }

  // A new value may be a view of another variable, so all are copied before any is overwritten.
  void emit_updates(const Request& request) {
    std::map<VariableShard, Source> staged;
    for (std::size_t i = 0; i < request.updates.size(); ++i) {
      const auto [variable, value] = request.updates[i];
      const Placement placement = place_variable(graph_, topology_, variable);
      builder_.node = graph_.values[value].node;
      for (const auto& [position, processor, coordinates] : members_of(*placement.grid)) {
        const VariableShard target{variable, placement.box(coordinates)};
        if (is_empty(target.box) || staged.contains(target)) continue;
        staged[target] = builder_.allocate(graph_.values[value].dtype, target.box);
        builder_.copy(staged[target], shard(plan_.updates[i], processor), target.box);
      }
    }
    for (const auto& [target, source] : staged) {
      builder_.mark_rewritten(stored(target));
      builder_.copy(stored(target), source, target.box);
    }
  }

  void finish(Lowered& lowered) && {
    lowered.program = std::move(builder_.program);
    lowered.slots = std::move(slots_);
  }

 private:
  struct Member {
    int position;
    int processor;
    Extents coordinates;
  };

  // The processors of a grid that live in this process.
  const std::vector<Member>& members_of(const Grid& grid) {
    const auto [entry, is_new] = members_.try_emplace(&grid);
    for (int position = 0; is_new && position < grid.size(); ++position) {
      const int processor = grid.processors()[position];
      if (!local_.contains({processor, processor + 1})) continue;
      entry->second.push_back({position, processor, grid.coordinates(position)});
    }
    return entry->second;
  }

  Source& shard(int holding, int processor) {
    return shards_[holding * local_.size() + processor - local_.begin];
  }

  Source allocate(Slot slot, ValueId value, const Box& box) {
    slots_.push_back(std::move(slot));
    return builder_.allocate(graph_.values[value].dtype, box, static_cast<int>(slots_.size()) - 1);
  }

  const Source& stored(const VariableShard& target) {
    const auto [entry, is_new] = variables_.try_emplace(target);
    if (is_new)
      entry->second = allocate(target, graph_.variables[target.variable].value, target.box);
    return entry->second;
  }

  Source bind(const prim::Input& input, ValueId id, const Box& box) {
    const Value& value = graph_.values[id];
    return std::visit(
        [&]<class Kind>(const Kind& source) -> Source {
          if constexpr (std::is_same_v<Kind, Scalar>) {
            return {value.dtype, source};
          } else if constexpr (std::is_same_v<Kind, prim::StoredVariable>) {
            return stored({source.index, box});
          } else if constexpr (std::is_same_v<Kind, prim::Feed>) {
            return allocate(FeedSlot{source.name, value.dtype, value.shape}, id, box);
          } else {
            return allocate(source, id, box);
          }
        },
        input.source);
  }

  const GraphData& graph_;
  const Topology& topology_;
  const Plan& plan_;
  Interval local_;
  std::vector<Source> shards_;  // By holding, then by local processor.
  std::map<const Grid*, std::vector<Member>> members_;
  std::map<VariableShard, Source> variables_;
  std::vector<Slot> slots_{ArenaSlot()};
  ProgramBuilder builder_;
};

}  // namespace

Lowered partition(const GraphData& graph, const Topology& topology, const Request& request) {
  Lowered lowered{make_plan(graph, topology, request)};
  Partitioner partitioner(graph, topology, lowered.plan);
  for (const Plan::Step& step : lowered.plan.steps) {
    std::visit([&](const auto& kind) { partitioner.emit(kind); }, step);
  }
  for (const int output : lowered.plan.outputs) partitioner.emit_output(output);
  partitioner.emit_updates(request);
  std::move(partitioner).finish(lowered);
  return lowered;
}

}  // namespace einloom
