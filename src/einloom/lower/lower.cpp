#include "einloom/lower/lower.h"

#include <map>

#include "einloom/lower/local.h"
#include "einloom/lower/loop_scope.h"
#include "einloom/lower/passes.h"
#include "einloom/lower/shipment.h"
#include "einloom/lower/table_parts.h"
#include "einloom/prim/loop.h"

namespace einloom {
namespace {

class Partitioner {
 public:
  Partitioner(const GraphData& graph, const Topology& topology, Router& router, const Plan& plan,
              bool optimize)
      : graph_(graph),
        topology_(topology),
        router_(router),
        plan_(plan),
        optimize_(optimize),
        shards_(topology, plan) {}

  void emit_program(const Request& request) {
    local_values_ = request.local;
    emit_steps(true);
    for (std::size_t i = 0; i < plan_.outputs.size(); ++i)
      emit_output(request.outputs[i], plan_.outputs[i]);
    emit_updates(request);
  }

  void finish(Lowered& lowered) && {
    finish_program(builder_.program, optimize_);
    lowered.program = std::move(builder_.program);
    lowered.slots = std::move(slots_);
  }

 private:
  MoveContext context() { return {topology_, plan_, builder_, shards_}; }

  void emit_steps(bool commits) {
    using Kind = Timetable::Action::Kind;
    const Timetable schedule = make_schedule(graph_, plan_, router_);
    is_collective_ = !schedule.buckets.empty();
    std::vector<std::unique_ptr<Shipment>> shipments(schedule.buckets.size());
    for (const auto [kind, index] : schedule.actions) {
      if (kind == Kind::Run) {
        std::visit([&](const auto& step) { emit(step); }, plan_.steps[index]);
        continue;
      }
      if (kind == Kind::Commit) {
        if (commits) builder_.program.instructions.push_back({Commit()});
        continue;
      }
      const Timetable::Bucket& bucket = schedule.buckets[index];
      builder_.node = graph_.values[plan_.holdings[bucket.moves[0]->to].value].node;
      if (kind == Kind::Start) {
        const bool reduces = bucket.route.kind == Route::Kind::AllReduce;
        shipments[index] = (reduces ? start_all_reduce : start_parcels)(context(), bucket);
      } else if (kind == Kind::Relay) {
        shipments[index]->relay();
      } else {
        std::exchange(shipments[index], nullptr)->finish();
      }
    }
  }

  void emit(const Plan::Compute& compute) {
    const Node& node = graph_.nodes[compute.node];
    const Grid& grid = *plan_.holdings[compute.results[0]].placement.grid;
    builder_.node = compute.node;
    std::map<std::pair<Box, Extents>, int> first_with;
    for (const auto& [position, processor, coordinates] : members_of(grid)) {
      LocalNode local{node, compute.primitive, parts_of(compute.factors, grid, coordinates)};
      Extents term;
      for (const int axis : compute.carried) term.push_back(coordinates[axis]);
      const auto [twin, is_first] = first_with.try_emplace({local.factors, term}, processor);
      if (!is_first) {
        for (const int result : compute.results)
          shard(result, processor) = shard(result, twin->second);
        continue;
      }
      if (auto later = optimize_ ? later_table_parts(builder_.program, shards_, compute, node, grid,
                                                     coordinates)
                                 : std::nullopt) {
        local.later_tables = *std::move(later);
        if (local.factors[0].begin > 0) local.factors[0] = {};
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
    builder_.node = graph_.values[plan_.holdings[move.to].value].node;
    emit_local_move(context(), move);
  }

  void emit(const Plan::Repeat& repeat) {
    using Use = LoopScope::Use;
    const auto& loop = static_cast<const prim::Loop&>(*graph_.nodes[repeat.node].primitive);
    const std::size_t carried = loop.body.carried.size();
    Partitioner body(graph_, topology_, router_, *repeat.body, optimize_);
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
    body.emit_steps(false);
    is_collective_ |= body.is_collective_;
    body.write_together(writes);
    finish_program(body.builder_.program, optimize_);
    std::move(scope).finish(loop.trip_count, loop.reverse,
                            loop.trip_count ? nullptr : &writes.back().target, body.is_collective_);
  }

  // The box of a placeholder or an output that this rank's caller has.
  Box callers_box(ValueId value) const {
    if (local_values_.contains(value))
      return part_of_rank(topology_, place_value(graph_, topology_, value));
    return whole_box(graph_.values[value].shape.to_integer_list());
  }

  void emit_output(ValueId id, int holding) {
    const Value& value = graph_.values[id];
    const Box all = callers_box(id);
    const Source output =
        allocate(OutputSlot{graph_.name_of(id), value.dtype, sizes_of(all)}, id, all);
    builder_.node = value.node;
    const Placement placement = local_values_.contains(id) ? place_value(graph_, topology_, id)
                                                           : plan_.holdings[holding].placement;
    std::set<Box> written;
    for (const auto& [position, processor, coordinates] : members_of(*placement.grid)) {
      const Box box = placement.box(coordinates);
      if (!is_empty(box) && written.insert(box).second)
        builder_.copy(output, shard(holding, processor), box);
    }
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

  const std::vector<Shards::Member>& members_of(const Grid& grid) {
    return shards_.members_of(grid);
  }
  Source& shard(int holding, int processor) { return shards_.at(holding, processor); }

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
            const auto [entry, is_new] = feeds_.try_emplace(id);
            if (!is_new) return entry->second;
            const Box fed = callers_box(id);
            entry->second =
                allocate(FeedSlot{source.name, value.dtype, value.shape, sizes_of(fed)}, id, fed);
            return entry->second;
          } else {
            return allocate(source, id, box);
          }
        },
        input.source);
  }

  const GraphData& graph_;
  const Topology& topology_;
  Router& router_;
  const Plan& plan_;
  bool optimize_;
  Shards shards_;
  std::set<ValueId> local_values_;
  bool is_collective_ = false;  // Some rank has a transfer.
  std::map<ValueId, Source> feeds_;
  std::map<VariableShard, Source> variables_;
  std::vector<Slot> slots_{ArenaSlot()};
  ProgramBuilder builder_;
};

}  // namespace

Lowered lower(const GraphData& graph, const Topology& topology, const Request& request,
              bool optimize) {
  Lowered lowered{make_plan(graph, topology, request)};
  Router router(topology);
  Partitioner partitioner(graph, topology, router, lowered.plan, optimize);
  partitioner.emit_program(request);
  std::move(partitioner).finish(lowered);
  return lowered;
}

}  // namespace einloom
