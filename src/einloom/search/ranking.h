#pragma once

// Internal: best-first branch and bound over a Space.

#include <limits>
#include <map>
#include <optional>
#include <vector>

#include "einloom/search/space.h"

namespace einloom::search {

inline constexpr double kInfinite = std::numeric_limits<double>::infinity();

/// A cost to minimise.
class Objective {
 public:
  /// Some names on which a part of the cost depends, and how much that part may cost.
  struct Scope {
    Names names;
    double weight;
  };

  virtual ~Objective() = default;

  virtual std::vector<Scope> scopes() const = 0;
  /// No layout that completes `assignment` costs less; a complete one costs just this. A result
  /// above `enough` may be a weaker bound that was quicker to find.
  virtual double bound(int mesh, const Assignment& assignment, double enough) = 0;
  /// The nodes that it has planned so far.
  virtual Index effort() const { return 0; }
};

/// Yields the layouts of a space one by one, from the cheapest.
class Ranking {
 public:
  struct Options {
    /// Of layouts that cost the same on one mesh shape, that with the most rules comes first,
    /// instead of that with the fewest.
    bool prefers_splits = false;
    /// If set, only this many layouts will be asked for, and the cost is a sum over the scopes.
    /// Partial layouts that differ only in names that matter no more then have the same future, so
    /// that a chain of layers with names of their own takes linear time.
    std::optional<int> count;
    /// Layouts for which this is above `limit` are left out.
    Objective* constraint = nullptr;
    double limit = kInfinite;
  };
  struct Entry {
    double cost;
    int mesh;
    Assignment assignment;
    int tie = 0;
    int depth = 0;
    Index serial = 0;
    bool is_settled = false;
  };

  Ranking(const Space& space, Objective& objective, Options options);

  /// Once its steps are spent, it completes the most promising layout greedily, and ends.
  std::optional<Entry> next();
  bool is_exact() const { return is_exact_; }

 private:
  void order_names();
  void cover_with_cliques();
  int tie_of(const Entry& entry) const;
  bool is_dominated(const Entry& entry);
  void expand(const Entry& entry);
  void add(Entry entry);
  void push(Entry entry);
  Entry pop();

  const Space& space_;
  Objective& objective_;
  Options options_;
  Names order_;
  std::vector<int> last_neighbour_;  // By name: the latest place in the order that depends on it.
  std::vector<Names> cliques_;       // Each name is in one, with rivals only.
  std::vector<Entry> heap_;
  std::map<Assignment, int> visits_;
  Index serial_ = 0;
  Index effort_before_;
  bool is_exact_ = true;
  int greedy_depth_ = std::numeric_limits<int>::max();  // Where the greedy descent has got to.
};

}  // namespace einloom::search
