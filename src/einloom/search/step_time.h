#pragma once

// Internal: the predicted time of a step, as an objective.

#include <map>
#include <vector>

#include "einloom/search/motifs.h"
#include "einloom/search/ranking.h"

namespace einloom::search {

/// The sum of the plan's costs. It has the partitioner plan each motif once for each way to split
/// the motif's own names, and only when the search can't do without.
class StepTime final : public Objective {
 public:
  StepTime(const Problem& problem, const Space& space, const Usage& usage);

  std::vector<Scope> scopes() const override;
  double bound(int mesh, const Assignment& assignment, double enough) override;
  Index effort() const override { return planned_nodes_; }

 private:
  /// The motifs of one scope.
  struct Term {
    Names scope;
    std::vector<int> nodes;        // To plan, users included.
    std::map<int, double> counts;  // Of the nodes whose steps are the term's.
    Request request;
    std::map<int, double> work;  // The unsplit seconds of each kind of computation.
    double weight = 0;
    std::map<Assignment, double> seconds;  // By the scope's axes, then the mesh.
  };

  void find_work(Term& term, const Topology& unsplit);
  double plan(const Term& term, int mesh, const Assignment& assignment);

  const Problem& problem_;
  const Space& space_;
  const Usage& usage_;
  CostModel model_;
  std::vector<Term> terms_;   // The weightiest first.
  std::vector<Names> kinds_;  // The names of a computation's factors.
  Index planned_nodes_ = 0;
};

}  // namespace einloom::search
