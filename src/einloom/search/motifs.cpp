#include "einloom/search/motifs.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <unordered_map>

#include "einloom/prim/loop.h"
#include "einloom/search/nodes.h"

namespace einloom::search {
namespace {

// Spells out a structure as bytes, so that equal ones can be found by hashing.
class Spelling {
 public:
  void add(Index number) { text.append(reinterpret_cast<const char*>(&number), sizeof number); }
  void add(std::string_view word) {
    add(std::ssize(word));
    text += word;
  }
  void add(const std::vector<IndexMap>& maps) {
    add(std::ssize(maps));
    for (const IndexMap& map : maps) {
      add(std::ssize(map));
      for (const auto& [terms, offset] : map) {
        add(offset);
        add(std::ssize(terms));
        for (const auto [loop, coefficient] : terms) {
          add(loop);
          add(coefficient);
        }
      }
    }
  }

  std::string text;
};

class MotifFinder {
 public:
  MotifFinder(const Problem& problem, const Space& space, const CostModel& model,
              const Usage& usage)
      : graph_(*problem.graph),
        space_(space),
        model_(model),
        leaders_(graph_.nodes.size()),
        kinds_(graph_.nodes.size()),
        users_(graph_.values.size()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
    std::vector<Spelling> places(graph_.nodes.size());
    for_each_region(graph_, usage, [&](const Usage& region, const auto& loops, const auto& nodes) {
      add_region(region, loops, nodes, places);
    });
    for (const ValueId output : problem.request.outputs) ends_[output].add(-1);
    for (const ValueId value : problem.request.local) places[graph_.values[value].node].add(value);
    for (const auto [variable, value] : problem.request.updates) {
      spell_value(graph_.variables[variable].value, ends_[value]);
    }
    for (const int node : all_nodes(graph_, usage)) {
      members_[leader_of(node)].push_back(node);
      kinds_[node] = number_of(spell_node(graph_.nodes[node]) + places[node].text);
      for (const ValueId operand : graph_.nodes[node].operands) users_[operand].push_back(node);
    }
  }

  std::vector<Motif> run() && {
    std::vector<Motif> motifs;
    std::unordered_map<std::string, std::size_t> known;
    for (auto& [leader, nodes] : members_) {
      Motif motif{std::move(nodes)};
      const auto [entry, is_new] = known.try_emplace(add_users(motif), motifs.size());
      if (is_new) {
        find_scope(motif);
        motifs.push_back(std::move(motif));
      }
      ++motifs[entry->second].count;
    }
    return motifs;
  }

 private:
  void add_region(const Usage& region, const std::vector<int>& loops, const std::vector<int>& nodes,
                  std::vector<Spelling>& places) {
    for (const auto& [node, operand] : find_leading_operands(graph_, region)) {
      leaders_[leader_of(graph_.values[operand].node)] = leader_of(node);
    }
    for (const int node : nodes) {
      places[node].add(is<prim::Loop>(graph_.nodes[node]) ? node : -1);
      for (const int loop : loops) places[node].add(loop);
      for (const ValueId result : graph_.nodes[node].results) {
        const auto [count, is_only_stored] = region.of(result);
        places[node].add(2 * std::min(count, 2) + static_cast<int>(is_only_stored));
      }
      if (!loops.empty()) loops_[node] = unite(std::move(loops_[node]), loops);
    }
    if (loops.empty()) return;
    for (std::size_t i = 0; i < region.roots.size(); ++i) {
      users_[region.roots[i]].push_back(loops.back());
      ends_[region.roots[i]].add(static_cast<Index>(i));
    }
  }

  int leader_of(int node) {
    while (leaders_[node] != node) node = leaders_[node] = leaders_[leaders_[node]];
    return node;
  }

  int number_of(std::string text) {
    return numbers_.try_emplace(std::move(text), numbers_.size()).first->second;
  }

  void spell_value(ValueId id, Spelling& spelling) const {
    const Value& value = graph_.values[id];
    spelling.add(static_cast<Index>(value.dtype));
    spelling.add(value.mesh);
    spelling.add(value.shape.ndims());
    for (const auto& [name, size] : value.shape) {
      spelling.add(name);
      spelling.add(size);
    }
  }

  // All that the planner and the cost model read of a node, apart from its neighbours.
  std::string spell_node(const Node& node) const {
    Spelling spelling;
    const auto& [factors, operands, results, combiner, accumulator] = node.signature;
    spelling.add(node.primitive->name());
    spelling.add(node.primitive->flops_per_point());
    spelling.add(std::ssize(factors));
    for (const auto& [name, extent, role] : factors) {
      spelling.add(name);
      spelling.add(extent);
      spelling.add(static_cast<Index>(role));
    }
    spelling.add(operands);
    spelling.add(results);
    spelling.add(static_cast<Index>(combiner));
    spelling.add(accumulator ? static_cast<Index>(*accumulator) : -1);
    for (const auto* values : {&node.operands, &node.results}) {
      for (const ValueId value : *values) {
        spell_value(value, spelling);
        spelling.add(model_.stored_elements(value));
      }
    }
    return std::move(spelling.text);
  }

  // The node's kind, and which results of the motif it reads.
  std::string spell_reader(int node, const Motif& motif) const {
    Spelling spelling;
    spelling.add(kinds_[node]);
    for (const ValueId operand : graph_.nodes[node].operands) {
      const auto producer = std::ranges::lower_bound(motif.nodes, graph_.values[operand].node);
      const bool is_own = producer != motif.nodes.end() && *producer == graph_.values[operand].node;
      spelling.add(is_own ? producer - motif.nodes.begin() : -1);
      spelling.add(operand - graph_.producer(operand).results[0]);
    }
    return std::move(spelling.text);
  }

  // Returns the motif's spelling. A user that asks for just what an earlier one did is left out.
  std::string add_users(Motif& motif) const {
    Spelling spelling;
    std::vector<int> readers = motif.nodes;
    for (const int node : motif.nodes) {
      for (const ValueId result : graph_.nodes[node].results) {
        const auto end = ends_.find(result);
        spelling.add(end == ends_.end() ? std::string_view() : end->second.text);
        readers.insert(readers.end(), users_[result].begin(), users_[result].end());
      }
    }
    std::set<std::string> asked;
    for (const int node : unite(std::move(readers), {})) {
      const bool is_own = std::ranges::binary_search(motif.nodes, node);
      std::string reader = spell_reader(node, motif);
      if (!is_own && !asked.insert(reader).second) continue;
      if (!is_own) motif.users.push_back(node);
      spelling.add(static_cast<Index>(is_own));
      spelling.add(reader);
      if (const auto around = loops_.find(node); around != loops_.end()) {
        motif.users.insert(motif.users.end(), around->second.begin(), around->second.end());
      }
    }
    return std::move(spelling.text);
  }

  void find_scope(Motif& motif) const {
    const auto include = [&](const auto& named) {
      motif.scope = joined(std::move(motif.scope), space_.names_of(named));
    };
    for (const int index : motif.nodes) {
      const Node& node = graph_.nodes[index];
      include(node.signature.factors);
      for (const ValueId result : node.results) {
        include(graph_.values[result].shape);
        // However its users are split, they need all of a scalar.
        if (graph_.values[result].shape.ndims() == 0) continue;
        for (const int user : users_[result]) include(graph_.nodes[user].signature.factors);
      }
    }
  }

  const GraphData& graph_;
  const Space& space_;
  const CostModel& model_;
  std::vector<int> leaders_;             // By node: a union-find forest.
  std::vector<int> kinds_;               // By node: equal for nodes that are spelt alike.
  std::vector<std::vector<int>> users_;  // By value.
  std::map<int, std::vector<int>> members_;
  std::unordered_map<int, std::vector<int>> loops_;  // Around a node.
  std::unordered_map<ValueId, Spelling> ends_;  // What the request, or a loop, wants of a value.
  std::unordered_map<std::string, int> numbers_;
};

}  // namespace

std::vector<Motif> find_motifs(const Problem& problem, const Space& space, const CostModel& model,
                               const Usage& usage) {
  return MotifFinder(problem, space, model, usage).run();
}

}  // namespace einloom::search
