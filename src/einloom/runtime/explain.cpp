#include "einloom/runtime/explain.h"

#include <fmt/format.h>

#include "einloom/base/memory.h"
#include "einloom/shard/exchange.h"

namespace einloom {
namespace {

std::string mesh_dimensions(const Grid& grid, const MeshAxes& axes) {
  std::vector<std::string> names;
  for (const int axis : axes) names.push_back(grid.shape()[axis].name);
  return fmt::to_string(fmt::join(names, "+"));
}

std::string describe_variables(const GraphData& graph, const Topology& topology,
                               const Lowered& lowered) {
  std::set<int> used;
  for (const Slot& slot : lowered.slots) {
    if (const auto* shard = std::get_if<VariableShard>(&slot)) used.insert(shard->variable);
  }
  std::string text;
  for (const int index : used) {
    const Value& value = graph.values[graph.variables[index].value];
    const Placement placement = place_variable(graph, topology, index);
    std::vector<std::string> splits;
    for (int axis = 0; axis < value.shape.ndims(); ++axis) {
      const MeshAxes axes = placement.axes[axis].mesh_axes();
      if (axes.empty()) continue;
      splits.push_back(value.shape[axis].name + " over " + mesh_dimensions(*placement.grid, axes));
    }
    if (splits.empty()) splits.emplace_back("whole");
    text += fmt::format("  {} {} {}: {}\n", value.name, name_of(value.dtype),
                        to_string(value.shape), fmt::join(splits, ", "));
  }
  return text;
}

std::string describe_collectives(const GraphData& graph, const Plan& plan) {
  std::string text;
  for (const Plan::Step& step : plan.steps) {
    const auto* move = std::get_if<Plan::Move>(&step);
    if (move == nullptr) continue;
    const auto& [value, dtype, have] = plan.holdings[move->from];
    const Exchange exchange(have, plan.holdings[move->to].placement);
    if (exchange.collective() == Collective::None) continue;
    text += fmt::format("  {} over {} of {} {}: {} bytes\n", name_of(exchange.collective()),
                        mesh_dimensions(*have.grid, exchange.moving_axes()), graph.name_of(value),
                        to_string(graph.values[value].shape),
                        exchange.elements_received(0) * size_of(dtype));
  }
  return text;
}

double flops_of_first_processor(const GraphData& graph, const Plan& plan) {
  double flops = 0;
  for (const Plan::Step& step : plan.steps) {
    const auto* compute = std::get_if<Plan::Compute>(&step);
    if (compute == nullptr) continue;
    const Grid& grid = *plan.holdings[compute->results[0]].placement.grid;
    flops += static_cast<double>(volume(parts_of(compute->factors, grid, grid.coordinates(0)))) *
             graph.nodes[compute->node].primitive->flops_per_point();
  }
  return flops;
}

}  // namespace

std::string explain(const GraphData& graph, const Topology& topology, const Lowered& lowered) {
  Index variable_bytes = 0;
  for (const Buffer& buffer : lowered.program.buffers) {
    if (std::holds_alternative<VariableShard>(lowered.slots[buffer.slot]))
      variable_bytes += buffer.bytes();
  }
  const Grid& grid = topology.shared_grid();
  const Index arena_bytes = lowered.program.arena_bytes;
  return fmt::format(
      "Mesh {}, layout \"{}\"\nVariables:\n{}Collectives, with what the first processor receives:\n"
      "{}Flops on the first processor: {:.3g}\n"
      "Peak memory of this process: {} bytes ({} in variables, {} in temporaries)\n",
      to_string(grid.shape()), to_string(grid.layout()),
      describe_variables(graph, topology, lowered), describe_collectives(graph, lowered.plan),
      flops_of_first_processor(graph, lowered.plan), variable_bytes + arena_bytes, variable_bytes,
      arena_bytes);
}

}  // namespace einloom
