#include "einloom/ir/graph_data.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "einloom/ir/primitive.h"

namespace einloom {
namespace {

std::string to_string(const IndexExpr& expr, const std::vector<Factor>& factors) {
  std::string text;
  for (const auto [loop, coefficient] : expr.terms) {
    if (!text.empty() && coefficient > 0) text += '+';
    if (coefficient != 1) text += fmt::format("{}*", coefficient);
    text += factors[loop].name;
  }
  if (text.empty()) return std::to_string(expr.offset);
  return expr.offset == 0 ? text : fmt::format("{}{:+}", text, expr.offset);
}

std::string indexed(const GraphData& graph, const std::vector<ValueId>& values,
                    const std::vector<IndexMap>& maps, const std::vector<Factor>& factors) {
  std::string text;
  for (std::size_t i = 0; i < values.size(); ++i) {
    std::vector<std::string> axes;
    for (const IndexExpr& expr : maps[i]) axes.push_back(to_string(expr, factors));
    text +=
        fmt::format("{}{}[{}]", i > 0 ? " " : "", graph.name_of(values[i]), fmt::join(axes, ","));
  }
  return text;
}

}  // namespace

std::string GraphData::name_of(ValueId value) const {
  if (!values[value].name.empty()) return values[value].name;
  return fmt::format("{}_{}", producer(value).primitive->name(), value);
}

std::vector<int> GraphData::live_nodes(const std::vector<ValueId>& roots) const {
  return live_nodes(roots, [](ValueId /*value*/) { return false; });
}

std::vector<int> GraphData::live_nodes(const std::vector<ValueId>& roots,
                                       FunctionRef<bool(ValueId)> is_given) const {
  // A max-heap visits only the live nodes, each after all of its users.
  std::vector<int> pending;
  const auto push = [&](ValueId value) {
    if (is_given(value)) return;
    pending.push_back(values[value].node);
    std::ranges::push_heap(pending);
  };
  std::ranges::for_each(roots, push);
  std::vector<int> live;
  while (!pending.empty()) {
    std::ranges::pop_heap(pending);
    const int node = pending.back();
    pending.pop_back();
    if (!live.empty() && live.back() == node) continue;
    live.push_back(node);
    std::ranges::for_each(nodes[node].operands, push);
  }
  std::ranges::reverse(live);
  return live;
}

std::string to_string(const GraphData& graph) {
  std::string text;
  for (const auto& [primitive, operands, results, signature] : graph.nodes) {
    const Value& first = graph.values[results[0]];
    text += fmt::format(
        "{} = {}({}) : {}{}\n", indexed(graph, results, signature.results, signature.factors),
        primitive->name(), indexed(graph, operands, signature.operands, signature.factors),
        name_of(first.dtype), to_string(first.shape));
  }
  return text;
}

}  // namespace einloom
