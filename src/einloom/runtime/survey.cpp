#include "einloom/runtime/survey.h"

#include <fmt/core.h>

#include <bit>

#include "einloom/base/memory.h"
#include "einloom/io/file.h"
#include "einloom/prim/attention.h"
#include "einloom/prim/cumulate.h"
#include "einloom/prim/fft.h"
#include "einloom/prim/input.h"
#include "einloom/prim/loop.h"

namespace einloom {
namespace {

// It goes by the numbers of holdings, not of nodes: one rank may have built more than it runs.
class Surveyor {
 public:
  Surveyor(const GraphData& graph, bool hashes) : graph_(graph), hashes_(hashes) {}

  Survey result;
  Fingerprint hash;

  void visit(const Plan& plan) {
    for (const Plan::Step& step : plan.steps)
      std::visit([&](const auto& kind) { visit(kind); }, step);
    if (!hashes_) return;
    for (const auto& [value, dtype, placement] : plan.holdings) {
      hash.add(static_cast<int>(dtype)).add(hash_of(*placement.grid));
      hash.add(static_cast<int>(placement.combiner));
      add_all(placement.partial);
      for (const auto& [size, expr, splits] : placement.axes) {
        hash.add(size);
        add(expr);
        add(splits);
      }
    }
    add_all(plan.outputs);
    add_all(plan.updates);
  }

 private:
  void visit(const Plan::Compute& compute) {
    const Node& node = graph_.nodes[compute.node];
    if (const auto* input = dynamic_cast<const prim::Input*>(node.primitive.get())) {
      std::visit([&](const auto& source) { add(source); }, input->source);
    }
    if (!hashes_) return;
    hash.add(node.primitive->name());
    add_settings(*node.primitive);
    add(compute.factors);
    add_all(compute.operands);
    for (const IndexMap& map : node.signature.operands) {
      for (const IndexExpr& expr : map) add(expr);
    }
  }

  void visit(const Plan::Move& move) {
    hash.add(move.from).add(move.to);
    add(move.fill);
  }

  void visit(const Plan::Repeat& repeat) {
    const auto& loop = static_cast<const prim::Loop&>(*graph_.nodes[repeat.node].primitive);
    hash.add(loop.trip_count.value_or(-1)).add(loop.reverse ? 1 : 0);
    add_all(repeat.operands);
    visit(*repeat.body);
  }

  // What neither its name nor its signature shows.
  void add_settings(const Primitive& primitive) {
    if (const auto* iota = dynamic_cast<const prim::Iota*>(&primitive)) {
      add(iota->expr);
    } else if (const auto* sums = dynamic_cast<const prim::Cumulate*>(&primitive)) {
      hash.add(sums->exclusive ? 1 : 0).add(sums->reverse ? 1 : 0);
    } else if (const auto* fft = dynamic_cast<const prim::Fft*>(&primitive)) {
      hash.add(static_cast<int>(fft->kind)).add(fft->axis);
      add(Scalar(fft->scale));
    } else if (const auto* attention = dynamic_cast<const prim::Attention*>(&primitive)) {
      const prim::AttentionSpec& spec = attention->spec;
      add(Scalar(spec.scale));
      add(Scalar(spec.dropout_rate));
      for (const auto& band : spec.bands) hash.add(band.low).add(band.high);
      for (const Index stride : spec.draw_strides) hash.add(stride);
    }
  }

  void add(const Scalar& scalar) {
    const auto number = scalar.as<std::complex<double>>();
    hash.add(std::bit_cast<std::uint64_t>(number.real()))
        .add(std::bit_cast<std::uint64_t>(number.imag()));
    if (is_integer(scalar.dtype())) hash.add(scalar.as<std::uint64_t>());
  }
  void add(const Array& array) {
    if (!hashes_) return;
    hash.add(std::string_view(static_cast<const char*>(array.raw_data()),
                              byte_count(array.dtype(), array.shape())));
  }
  void add(const prim::Feed& feed) { hash.add(result.feeds.emplace_back(feed.name)); }
  void add(prim::StoredVariable variable) {
    result.variables.insert(variable.index);
    hash.add(graph_.variables[variable.index].name);
  }
  void add(prim::RuntimeNumber number) {
    result.draws |= number == prim::RuntimeNumber::Step;
    hash.add(static_cast<int>(number));
  }
  void add(const IndexExpr& expr) {
    hash.add(expr.offset);
    for (const auto [loop, coefficient] : expr.terms) hash.add(loop).add(coefficient);
  }
  void add(const std::vector<Split>& splits) {
    for (const auto& [extent, axes] : splits) {
      hash.add(extent);
      add_all(axes);
    }
  }
  void add_all(const std::vector<int>& numbers) {
    hash.add(numbers.size());
    for (const int number : numbers) hash.add(number);
  }

  std::uint64_t hash_of(const Grid& grid) {
    const auto [entry, is_new] = grids_.try_emplace(&grid);
    if (is_new) {
      for (const Dimension& dim : grid.shape()) entry->second.add(dim.size);
      for (const int processor : grid.processors()) entry->second.add(processor);
    }
    return entry->second.value();
  }

  const GraphData& graph_;
  bool hashes_;
  std::map<const Grid*, Fingerprint> grids_;
};

}  // namespace

// An odd multiplier spreads each bit upwards, and the rotation brings the high ones back down.
Fingerprint& Fingerprint::add(std::uint64_t number) {
  value_ = std::rotl((value_ + number + 1) * 0x9E3779B97F4A7C15, 29);
  return *this;
}

Fingerprint& Fingerprint::add(std::string_view bytes) {
  return add(io::checksum_of(io::bytes_of(bytes)));
}

Survey survey(const GraphData& graph, const Topology& topology, const Request& request,
              const Plan& plan) {
  const bool hashes = topology.rank_count() > 1;
  Surveyor surveyor(graph, hashes);
  surveyor.visit(plan);
  Survey& result = surveyor.result;
  for (const auto [variable, value] : request.updates) {
    result.variables.insert(variable);
    surveyor.hash.add(graph.variables[variable].name);
  }
  if (!hashes) return std::move(result);
  result.fingerprint = surveyor.hash.add(request.local.size()).value();
  result.action =
      request.outputs.empty() && request.updates.size() == 1
          ? fmt::format(R"(set variable "{}")", graph.variables[request.updates[0].variable].name)
          : fmt::format("run a program of {} steps", plan.steps.size());
  return std::move(result);
}

}  // namespace einloom
