#include "einloom/lower/lower.h"

#include <map>

#include "einloom/lower/local.h"
#include "einloom/lower/loop_scope.h"
#include "einloom/lower/passes.h"
#include "einloom/prim/loop.h"
#include "einloom/shard/exchange.h"

namespace einloom {
namespace {

class Partitioner {
 public:
  Partitioner(const GraphData& graph, const Topology& topology, const Plan& plan, bool optimize)
      : graph_(graph),
        topology_(topology),
        plan_(plan),
        optimize_(optimize),
        local_(topology.local_processors()),
        shards_(plan.holdings.size() * local_.size()) {}

  void emit_steps() {
    for (const Plan::Step& step : plan_.steps)
      std::visit([&](const auto& kind) { emit(kind); }, step);
  }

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

  void emit(const Plan::Repeat& repeat) {
    using Use = LoopScope::Use;
    const auto& loop = static_cast<const prim::Loop&>(*graph_.nodes[repeat.node].primitive);
    const std::size_t carried = loop.body.carried.size();
    Partitioner body(graph_, topology_, *repeat.body, optimize_);
    LoopScope scope(builder_, body.builder_);
    builder_.node = repeat.node;

    // Each result has one buffer per distinct box, which the body updates or fills entry by entry.
    std::vector<Write> writes;
    auto output = repeat.body->outputs.begin();
    for (std::size_t i = 0; i < repeat.results.size(); ++i) {
      if (repeat.results[i] < 0) continue;
      const Plan::Holding& result = plan_.holdings[repeat.results[i]];
      std::map<Box, std::pair<Source, Source>> buffers;
      for (const auto& [position, processor, coordinates] : members_of(*result.placement.grid)) {
        const auto [entry, is_first] = buffers.try_emplace(result.placement.box(coordinates));
        const Box& box = entry->first;
        auto& [outer, inner] = entry->second;
        if (is_first && !is_empty(box)) {
          outer = builder_.allocate(result.dtype, box);
          if (i < carried) builder_.copy(outer, shard(repeat.operands[i], processor), box);
          inner = i < carried ? scope.lend(outer, Use::Update)
                              : scope.lend_entry(outer, box, Use::Write);
          writes.push_back(
              {inner, {box.begin() + (i < carried ? 0 : 1), box.end()}, *output, processor});
        }
        shard(repeat.results[i], processor) = outer;
        if (i < carried) body.shard(repeat.body->parameters[i], processor) = inner;
      }
      ++output;
    }
    for (std::size_t i = carried; i < repeat.operands.size(); ++i) {
      const int parameter = repeat.body->parameters[i];
      const Placement& own = repeat.body->holdings[parameter].placement;
      for (const auto& [position, processor, coordinates] : members_of(*own.grid)) {
        Box box = own.box(coordinates);
        box.insert(box.begin(), {0, loop.trip_count.value_or(0)});
        const Source& source = shard(repeat.operands[i], processor);
        body.shard(parameter, processor) = i < carried + loop.body.sliced.size()
                                               ? scope.lend_entry(source, box, Use::Read)
                                               : scope.lend(source, Use::Read);
      }
    }
    body.emit_steps();
    body.write_together(writes);
    finish_program(body.builder_.program, optimize_);
    std::move(scope).finish(loop.trip_count, loop.reverse,
                            loop.trip_count ? nullptr : &writes.back().target);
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

  void emit_updates(const Request& request) {
    std::vector<Write> writes;
    for (std::size_t i = 0; i < request.updates.size(); ++i) {
      const int variable = request.updates[i].variable;
      const Placement placement = place_variable(graph_, topology_, variable);
      std::set<Box> written;
      for (const auto& [position, processor, coordinates] : members_of(*placement.grid)) {
        const Box box = placement.box(coordinates);
        if (is_empty(box) || !written.insert(box).second) continue;
        writes.push_back({stored({variable, box}), box, plan_.updates[i], processor});
      }
    }
    write_together(writes);
  }

  void finish(Lowered& lowered) && {
    finish_program(builder_.program, optimize_);
    lowered.program = std::move(builder_.program);
    lowered.slots = std::move(slots_);
  }

 private:
  // A box of a holding, and where it goes.
  struct Write {
    Source target;
    Box box;
    int holding;
    int processor;
  };

  // A new value may be a view of another target, so all are copied before any is overwritten.
  void write_together(const std::vector<Write>& writes) {
    std::vector<Source> staged;
    for (const auto& [target, box, holding, processor] : writes) {
      builder_.node = graph_.values[plan_.holdings[holding].value].node;
      staged.push_back(builder_.allocate(target.dtype, box));
      builder_.copy(staged.back(), shard(holding, processor), box);
    }
    for (std::size_t i = 0; i < writes.size(); ++i) {
      builder_.mark_rewritten(writes[i].target);
      builder_.copy(writes[i].target, staged[i], writes[i].box);
    }
  }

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
  bool optimize_;
  Interval local_;
  std::vector<Source> shards_;  // By holding, then by local processor.
  std::map<const Grid*, std::vector<Member>> members_;
  std::map<VariableShard, Source> variables_;
  std::vector<Slot> slots_{ArenaSlot()};
  ProgramBuilder builder_;
};

}  // namespace

Lowered lower(const GraphData& graph, const Topology& topology, const Request& request,
              bool optimize) {
  Lowered lowered{make_plan(graph, topology, request)};
  Partitioner partitioner(graph, topology, lowered.plan, optimize);
  partitioner.emit_steps();
  for (const int output : lowered.plan.outputs) partitioner.emit_output(output);
  partitioner.emit_updates(request);
  std::move(partitioner).finish(lowered);
  return lowered;
}

}  // namespace einloom
