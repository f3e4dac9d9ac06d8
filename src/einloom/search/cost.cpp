#include "einloom/search/cost.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "einloom/prim/attention.h"
#include "einloom/prim/fft.h"
#include "einloom/prim/input.h"
#include "einloom/prim/map.h"
#include "einloom/prim/reduce.h"
#include "einloom/prim/split.h"
#include "einloom/prim/view.h"
#include "einloom/search/nodes.h"
#include "einloom/shard/exchange.h"

namespace einloom::search {
namespace {

// A step of a fused loop is one vector instruction between loads and stores, where a matrix product
// sustains two fused multiply-adds a cycle.
constexpr double kLoopSlowdown = 8;

bool is_fused(const Node& node) { return is<prim::Map>(node) || is<prim::Reduce>(node); }

bool is_free(const Node& node) {
  return is<prim::Input>(node) || is<prim::Iota>(node) || is<prim::View>(node) ||
         is<prim::SplitAxis>(node);
}

// Attention is a few products, each over only some of its factors.
double flops_of(const Primitive& primitive, const Extents& parts) {
  using namespace prim;
  if (const auto* fft = dynamic_cast<const Fft*>(&primitive)) return fft->flops(parts);
  const auto* attention = dynamic_cast<const Attention*>(&primitive);
  if (attention == nullptr) {
    return static_cast<double>(element_count(parts)) * primitive.flops_per_point();
  }
  const auto product = [&](int own_axes) {
    double flops = 2;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const int axes = attention->spec.axes[i];
      const bool is_used = axes == 0 || (axes & (kQueryAxis | kMemoryAxis | own_axes)) != 0;
      if (is_used) flops *= static_cast<double>(parts[i]);
    }
    return flops;
  };
  // A backward pass finds the logits again, and both operands' gradients of both products.
  const bool is_forward = attention->spec.pass == AttentionSpec::Pass::Forward;
  return (is_forward ? 1 : 3) * product(kKeyAxis | kKeyHeadAxis) +
         (is_forward ? 1 : 2) * product(kValueAxis | kValueHeadAxis);
}

// How many messages follow each other in the usual algorithm for a group of this size.
int rounds_of(Collective collective, Index group) {
  const auto doublings = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(group - 1)));
  if (collective == Collective::Irregular || collective == Collective::BetweenMeshes) return 1;
  return collective == Collective::AllReduce && group > 2 ? 2 * doublings : doublings;
}

}  // namespace

void Cost::add(const Cost& other, double times) {
  flops += times * other.flops;
  memory_bytes += times * other.memory_bytes;
  received_bytes += times * other.received_bytes;
  compute_seconds += times * other.compute_seconds;
  exchange_seconds += times * other.exchange_seconds;
}

CostModel::CostModel(const GraphData& graph, const Usage& usage, const Machine& machine)
    : graph_(graph), machine_(machine), stored_(graph.values.size()) {
  const std::vector<int> nodes = all_nodes(graph, usage);
  std::vector<bool> leaves_loop(graph.values.size());
  for_each_region(graph, usage, [&](const Usage& region, const auto&, const auto&) {
    for (const ValueId root : region.roots) leaves_loop[root] = true;
  });
  for (const int index : nodes | std::views::reverse) {
    const Node& node = graph.nodes[index];
    const bool passes = is_fused(node) || (is<prim::View>(node) && !leaves_loop[node.results[0]]);
    const Index points = element_count(node.signature.extents());
    for (const ValueId operand : node.operands) {
      if (!passes || graph.values[operand].shape.size() != points) leaves_loop[operand] = true;
    }
  }
  for (const int index : nodes) {
    const Node& node = graph.nodes[index];
    const auto* input = dynamic_cast<const prim::Input*>(node.primitive.get());
    if (is<prim::Iota>(node) || (input && std::holds_alternative<Scalar>(input->source))) continue;
    for (const ValueId result : node.results) {
      if (is<prim::Map>(node) && !leaves_loop[result]) continue;
      stored_[result] =
          is<prim::View>(node) ? stored_[node.operands[0]] : graph.values[result].shape.size();
    }
  }
}

Cost CostModel::of(const Plan& plan, const Plan::Compute& compute) const {
  const Node& node = graph_.nodes[compute.node];
  if (is_free(node)) return {};
  const Grid& grid = *plan.holdings[compute.results[0]].placement.grid;
  // The first processor has the longest part of every factor.
  const Extents parts = sizes_of(parts_of(compute.factors, grid, grid.coordinates(0)));
  Cost cost{.flops = flops_of(*compute.primitive, parts)};
  const auto touch = [&](const std::vector<int>& holdings, const std::vector<IndexMap>& maps) {
    for (std::size_t i = 0; i < holdings.size(); ++i) {
      double points = 1;
      for (const IndexExpr& expr : maps[i]) {
        for (const Term term : expr.terms) points *= static_cast<double>(parts[term.loop]);
      }
      const Plan::Holding& holding = plan.holdings[holdings[i]];
      cost.memory_bytes += std::min(points, static_cast<double>(stored_[holding.value])) *
                           static_cast<double>(size_of(holding.dtype));
    }
  };
  touch(compute.operands, node.signature.operands);
  touch(compute.results, node.signature.results);
  cost.compute_seconds = cost.flops * (is_fused(node) ? kLoopSlowdown : 1) / machine_.flops +
                         cost.memory_bytes / machine_.memory_bandwidth;
  return cost;
}

Cost CostModel::of(const Plan& plan, const Plan::Move& move) const {
  const Placement& have = plan.holdings[move.from].placement;
  const Placement& need = plan.holdings[move.to].placement;
  const Exchange exchange(have, need);
  const Collective collective = exchange.collective();
  if (collective == Collective::None) return {};

  // The first processor needs the most and the last has the least, so one of them receives most.
  const Index width = size_of(plan.holdings[move.from].dtype);
  const auto received_by = [&](int position) {
    return exchange.bytes_received(position, width, size_of(plan.holdings[move.to].dtype));
  };
  const Index received = std::max(received_by(0), received_by(need.grid->size() - 1));
  std::optional<Link> slowest;
  for (const int axis : exchange.moving_axes()) {
    const Link& link = machine_.link_of(have.grid->shape(), axis);
    slowest = {std::max(link.latency, slowest.value_or(link).latency),
               std::min(link.bandwidth, slowest.value_or(link).bandwidth)};
  }
  const Link link = slowest && have.grid == need.grid ? *slowest : machine_.link;

  // An all-reduce's terms are written where they are sent from, and only read once more to add
  // them. Other exchanges copy what they send into a message, and what they need out of one.
  const double needed =
      static_cast<double>(volume(need.box(need.grid->coordinates(0)))) * static_cast<double>(width);
  Cost cost{.received_bytes = static_cast<double>(received)};
  cost.memory_bytes =
      collective == Collective::AllReduce ? needed : 2 * (cost.received_bytes + needed);
  cost.exchange_seconds =
      rounds_of(collective, have.grid->count(exchange.moving_axes())) * link.latency +
      cost.received_bytes / link.bandwidth + cost.memory_bytes / machine_.memory_bandwidth;
  return cost;
}

}  // namespace einloom::search
