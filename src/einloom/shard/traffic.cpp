#include "einloom/shard/traffic.h"

#include "einloom/prim/loop.h"
#include "einloom/shard/exchange.h"

namespace einloom {

Index total_bytes_sent(const GraphData& graph, const Plan& plan) {
  Index bytes = 0;
  for (const Plan::Step& step : plan.steps) {
    if (const auto* repeat = std::get_if<Plan::Repeat>(&step)) {
      const auto& loop = static_cast<const prim::Loop&>(*graph.nodes[repeat->node].primitive);
      bytes += loop.trip_count.value_or(1) * total_bytes_sent(graph, *repeat->body);
    } else if (const auto* move = std::get_if<Plan::Move>(&step)) {
      const Plan::Holding& from = plan.holdings[move->from];
      const Plan::Holding& to = plan.holdings[move->to];
      const Exchange exchange(from.placement, to.placement);
      for (int position = 0; position < to.placement.grid->size(); ++position) {
        bytes += exchange.bytes_received(position, size_of(from.dtype), size_of(to.dtype));
      }
    }
  }
  return bytes;
}

}  // namespace einloom
