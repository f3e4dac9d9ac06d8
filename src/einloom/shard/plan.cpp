#include "einloom/shard/plan.h"

#include <algorithm>
#include <array>
#include <unordered_map>
#include <unordered_set>

#include "einloom/base/fail.h"
#include "einloom/prim/alias.h"
#include "einloom/prim/fft.h"
#include "einloom/prim/gather.h"
#include "einloom/prim/input.h"
#include "einloom/prim/loop.h"
#include "einloom/prim/split.h"
#include "einloom/prim/view.h"
#include "einloom/shard/factor_splits.h"
#include "einloom/shard/fourier_route.h"
#include "einloom/shard/plan_draft.h"

namespace einloom {
namespace {

bool is_view(const Primitive& primitive) {
  return dynamic_cast<const prim::View*>(&primitive) != nullptr ||
         dynamic_cast<const prim::SplitAxis*>(&primitive) != nullptr;
}

// Decides how each node is split, in the graph's order.
class Planner {
 public:
  Planner(const GraphData& graph, const Topology& topology, const Usage& usage,
          const std::vector<int>* excerpt)
      : graph_(graph),
        topology_(topology),
        usage_(usage),
        excerpt_(excerpt),
        draft_(graph, topology, usage) {}

  Plan run(const Request& request) && {
    local_ = request.local;
    plan_nodes();
    for (const ValueId output : request.outputs) {
      const Placement need =
          local_.contains(output) ? place_value(graph_, topology_, output) : everywhere(output);
      draft_.plan.outputs.push_back(draft_.obtain(output, need, {}));
    }
    for (const auto [variable, value] : request.updates) {
      expect_legal(graph_.variables[variable].value);
      draft_.plan.updates.push_back(
          draft_.obtain(value, place_variable(graph_, topology_, variable), {}));
    }
    return std::move(draft_.plan);
  }

 private:
  using Placed = std::vector<std::pair<ValueId, Placement>>;

  Plan run_body(const Placed& parameters, const Placed& targets, int loop) && {
    for (const auto& [value, placement] : parameters) {
      draft_.plan.parameters.push_back(draft_.settle(value, placement));
    }
    plan_nodes();
    for (const auto& [value, need] : targets)
      draft_.plan.outputs.push_back(draft_.obtain(value, need, loop));
    return std::move(draft_.plan);
  }

  void plan_nodes() {
    for (const int index : excerpt_ != nullptr ? *excerpt_ : usage_.nodes) {
      if (excerpt_ != nullptr && !std::ranges::binary_search(usage_.nodes, index)) continue;
      const Node& node = graph_.nodes[index];
      const Primitive* primitive = node.primitive.get();
      if (const auto* loop = dynamic_cast<const prim::Loop*>(primitive)) {
        plan_loop(index, *loop);
      } else if (dynamic_cast<const prim::Alias*>(primitive) != nullptr) {
        for (std::size_t i = 0; i < node.results.size(); ++i) {
          draft_.set_home(node.results[i], draft_.obtain_home(node.operands[i], index));
        }
      } else if (dynamic_cast<const prim::Parameter*>(primitive) != nullptr) {
        fail("a tensor of shape {} from a loop's body is used outside it. Return it from the body.",
             to_string(shape_of(node.results[0])));
      } else {
        plan_node(index);
      }
    }
  }

  Placement everywhere(ValueId value) const {
    const Grid& own = grid_of(graph_, topology_, value);
    return place_whole(own.size() == topology_.world().size() ? own : topology_.world(),
                       shape_of(value));
  }

  void plan_loop(int index, const prim::Loop& loop) {
    const Node& node = graph_.nodes[index];
    const prim::LoopBody& body = loop.body;
    const auto by_rules = [&](ValueId value) { return place_value(graph_, topology_, value); };
    const auto with_steps = [&](Placement placement) {
      const Index count = loop.trip_count.value_or(0);
      placement.axes.insert(placement.axes.begin(), {count, IndexExpr::of(0), {{count}}});
      return placement;
    };
    Plan::Repeat repeat{index};
    Placed parameters;
    Placed targets;
    auto operand = node.operands.begin();
    auto result = node.results.begin();
    const auto add_result = [&](const Placement& placement) {
      repeat.results.push_back(draft_.settle(*result, placement));
    };
    for (std::size_t i = 0; i < body.carried.size(); ++i, ++result) {
      // Every process must see the condition, even one that has no processor of its mesh.
      const bool is_condition = !loop.trip_count && i + 1 == body.carried.size();
      const Placement placement =
          is_condition ? everywhere(body.carried[i]) : by_rules(body.carried[i]);
      parameters.emplace_back(body.carried[i], placement);
      targets.emplace_back(body.next[i], placement);
      repeat.operands.push_back(draft_.obtain(*operand++, placement, index));
      add_result(placement);
    }
    for (const ValueId entry : body.sliced) {
      parameters.emplace_back(entry, by_rules(entry));
      repeat.operands.push_back(draft_.obtain(*operand++, with_steps(by_rules(entry)), index));
    }
    for (const ValueId captured : body.captured) {
      repeat.operands.push_back(draft_.obtain_home(*operand++, index));
      parameters.emplace_back(captured, draft_.plan.holdings[repeat.operands.back()].placement);
    }
    for (auto entry = body.stacked.begin(); entry != body.stacked.end(); ++entry, ++result) {
      if (usage_.of(*result).count == 0) {
        repeat.results.push_back(-1);
        continue;
      }
      targets.emplace_back(*entry, by_rules(*entry));
      add_result(with_steps(by_rules(*entry)));
    }
    Planner inner(graph_, topology_, usage_.bodies.at(index), excerpt_);
    repeat.body = std::make_shared<Plan>(std::move(inner).run_body(parameters, targets, index));
    draft_.plan.steps.emplace_back(std::move(repeat));
  }

  const Shape& shape_of(ValueId value) const { return graph_.values[value].shape; }

  void expect_legal(ValueId id) const {
    const Value& value = graph_.values[id];
    const Grid& grid = grid_of(graph_, topology_, id);
    if (excerpt_ != nullptr || value.internal || grid.layout().rules().size() < 2) return;
    if (const auto clash = grid.layout().find_clash(value.shape, grid.shape())) {
      clash->refuse(graph_.producer(id).primitive->name(),
                    graph_.name_of(id) + " " + to_string(value.shape));
    }
  }

  // Constants, feeds, and views of what every processor has, cost nothing to keep whole.
  std::vector<Split> choose_splits(const Node& node, const Grid& grid) {
    const Primitive* primitive = node.primitive.get();
    const auto* input = dynamic_cast<const prim::Input*>(primitive);
    const bool is_variable =
        input != nullptr && std::holds_alternative<prim::StoredVariable>(input->source);
    std::vector<Split> splits;
    if (is_variable || usage_.is_part_of_update(graph_, topology_, node)) {
      for (const AxisPlacement& axis : place_in_storage(grid, shape_of(node.results[0])).axes) {
        splits.push_back(axis.splits[0]);
      }
      return splits;
    }
    bool is_free = input != nullptr || dynamic_cast<const prim::Iota*>(primitive) != nullptr;
    if (is_view(*primitive)) {
      const Placement& home = draft_.home_of(node.operands[0]).placement;
      is_free = home.grid == &grid && home.partial.empty() && home.mesh_axes().empty();
    }
    if (!is_free || local_.contains(node.results[0])) {
      splits = split_factors(grid, node.signature.factors);
      if (dynamic_cast<const prim::Scatter*>(primitive) != nullptr)
        avoid_sparse_partials(grid, node.signature, splits);
      return splits;
    }
    for (const Factor& factor : node.signature.factors) splits.push_back({factor.extent});
    return splits;
  }

  Plan::Compute start_compute(int index, const Grid& grid) {
    const Node& node = graph_.nodes[index];
    if (dynamic_cast<const prim::Fft*>(node.primitive.get()) == nullptr)
      return {.node = index, .factors = choose_splits(node, grid), .primitive = node.primitive};
    if (!routed_.contains(index)) {
      // A field stays split from one transform to the next, whatever its dimensions are called.
      const ValueId field = node.operands[0];
      std::vector<Factor> axes;
      for (const auto& [name, size] : shape_of(field)) axes.push_back({name, size});
      for (FourierStep& step :
           route_transforms(graph_, usage_, grid, index,
                            split_factors(grid, axes, &draft_.home_of(field).placement))) {
        routed_.emplace(step.node, std::move(step));
      }
    }
    const FourierStep& step = routed_.at(index);
    return {.node = index, .factors = step.factors, .primitive = step.transform};
  }

  // Partial values pass through a linear node if that leaves less to combine, and nothing moves.
  bool carries_partials(const Node& node, const std::vector<Split>& factors,
                        const std::vector<Placement>& needs) {
    if (needs.empty()) return false;
    for (const ValueId operand : node.operands) draft_.home_index(operand);  // Keeps `first` valid.
    const Placement& first = draft_.home_of(node.operands[0]).placement;
    if (first.partial.empty() || !node.primitive->is_linear(first.combiner)) return false;
    for (const Split& split : factors) {
      if (overlap(split.axes, first.partial)) return false;
    }
    for (std::size_t i = 0; i < needs.size(); ++i) {
      const auto& [value, dtype, home] = draft_.home_of(node.operands[i]);
      if (home.partial != first.partial || home.combiner != first.combiner ||
          usage_.of(value).count != 1 || dtype != graph_.values[value].dtype || is_half(dtype) ||
          shape_of(value).size() < shape_of(node.results[0]).size() || !covers(home, needs[i])) {
        return false;
      }
    }
    return true;
  }

  void plan_node(int index) {
    const Node& node = graph_.nodes[index];
    const Signature& signature = node.signature;
    const Grid& grid = grid_of(graph_, topology_, node.results[0]);
    Plan::Compute compute = start_compute(index, grid);

    std::vector<Placement> needs;
    needs.reserve(node.operands.size());
    for (std::size_t i = 0; i < node.operands.size(); ++i) {
      needs.push_back(
          place(grid, compute.factors, signature.operands[i], shape_of(node.operands[i])));
    }
    Combiner combiner = signature.combiner;
    if (carries_partials(node, compute.factors, needs)) {
      compute.carried = draft_.home_of(node.operands[0]).placement.partial;
      combiner = draft_.home_of(node.operands[0]).placement.combiner;
      for (const ValueId value : node.operands)
        compute.operands.push_back(draft_.home_index(value));
    } else {
      for (std::size_t i = 0; i < needs.size(); ++i) {
        compute.operands.push_back(draft_.obtain(node.operands[i], needs[i], index));
      }
    }

    MeshAxes reduced;
    for (std::size_t i = 0; i < signature.factors.size(); ++i) {
      if (signature.factors[i].role == Role::Reduced) {
        reduced = unite(std::move(reduced), compute.factors[i].axes);
      }
    }
    for (std::size_t i = 0; i < node.results.size(); ++i) {
      const ValueId result = node.results[i];
      expect_legal(result);
      Placement placement = place(grid, compute.factors, signature.results[i], shape_of(result));
      placement.partial = unite(reduced, compute.carried);
      placement.combiner = combiner;
      DType dtype = graph_.values[result].dtype;
      if (!reduced.empty()) dtype = signature.accumulator.value_or(accumulator_type(dtype));
      compute.results.push_back(draft_.settle(result, std::move(placement), dtype));
    }
    draft_.plan.steps.emplace_back(std::move(compute));

    // An unview's boxes may overlap or leave gaps, so they are no home for its result.
    if (const auto* unview = dynamic_cast<const prim::Unview*>(node.primitive.get())) {
      const ValueId result = node.results[0];
      const Placement by_rules = place_by_rules(grid, shape_of(result));
      draft_.set_home(result,
                      draft_.move(draft_.home_index(result), by_rules, index, unview->fill));
    }
  }

  const GraphData& graph_;
  const Topology& topology_;
  const Usage& usage_;
  const std::vector<int>* excerpt_;
  PlanDraft draft_;
  std::unordered_map<int, FourierStep> routed_;  // By node.
  std::set<ValueId> local_;
};

}  // namespace

std::vector<ValueId> Request::roots() const {
  std::vector<ValueId> all = outputs;
  for (const Assignment& update : updates) all.push_back(update.value);
  return all;
}

Plan make_plan(const GraphData& graph, const Topology& topology, const Request& request) {
  return Planner(graph, topology, find_usage(graph, topology, request), nullptr).run(request);
}

Plan plan_excerpt(const GraphData& graph, const Topology& topology, const Request& request,
                  const Usage& usage, const std::vector<int>& nodes) {
  return Planner(graph, topology, usage, &nodes).run(request);
}

// This lists wherever the Planner looks at an operand's home to decide about a node: an alias, a
// view that may be free, a Fourier transform, and a linear node that may carry partial values.
std::vector<std::pair<int, ValueId>> find_leading_operands(const GraphData& graph,
                                                           const Usage& usage) {
  std::vector<std::pair<int, ValueId>> pairs;
  std::unordered_set<ValueId> may_be_partial;
  for (const int index : usage.nodes) {
    const Node& node = graph.nodes[index];
    const Primitive& primitive = *node.primitive;
    const bool may_carry =
        std::ranges::any_of(std::array{Combiner::Sum, Combiner::Max, Combiner::Min},
                            [&](Combiner combiner) { return primitive.is_linear(combiner); }) &&
        std::ranges::all_of(node.operands, [&](ValueId value) {
          return may_be_partial.contains(value) && usage.of(value).count == 1;
        });
    if (may_carry || std::ranges::count(node.signature.factors, Role::Reduced, &Factor::role) > 0) {
      may_be_partial.insert(node.results.begin(), node.results.end());
    }
    const bool is_fft = dynamic_cast<const prim::Fft*>(&primitive) != nullptr;
    std::size_t count = may_carry || is_view(primitive) || is_fft ? node.operands.size() : 0;
    if (dynamic_cast<const prim::Alias*>(&primitive) != nullptr) count = node.results.size();
    for (std::size_t i = 0; i < count; ++i) pairs.emplace_back(index, node.operands[i]);
  }
  return pairs;
}

const Grid& grid_of(const GraphData& graph, const Topology& topology, ValueId value) {
  return topology.grid_of(graph.meshes[graph.values[value].mesh]);
}

Placement place_value(const GraphData& graph, const Topology& topology, ValueId value) {
  return place_by_rules(grid_of(graph, topology, value), graph.values[value].shape);
}

Placement place_variable(const GraphData& graph, const Topology& topology, int variable) {
  const ValueId value = graph.variables[variable].value;
  return place_in_storage(grid_of(graph, topology, value), graph.values[value].shape);
}

}  // namespace einloom
