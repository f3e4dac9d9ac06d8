#include "einloom/base/index_map.h"

#include <algorithm>
#include <cstdlib>

namespace einloom {

IndexMap identity_map(int rank) {
  IndexMap map(rank);
  for (int axis = 0; axis < rank; ++axis) map[axis] = IndexExpr::of(axis);
  return map;
}

IndexExpr compose(const IndexExpr& outer, const IndexMap& inner) {
  IndexExpr result{.offset = outer.offset};
  Terms sum;
  for (const auto [axis, scale] : outer.terms) {
    result.offset += scale * inner[axis].offset;
    for (const auto [loop, coefficient] : inner[axis].terms) {
      Term* const known = std::ranges::find(sum, loop, &Term::loop);
      if (known == sum.end()) {
        sum.push_back({loop, scale * coefficient});
      } else {
        known->coefficient += scale * coefficient;
      }
    }
  }
  if (sum.size() > 1) std::ranges::sort(sum, {}, &Term::loop);
  for (const Term term : sum) {
    if (term.coefficient != 0) result.terms.push_back(term);
  }
  return result;
}

IndexMap compose(const IndexMap& outer, const IndexMap& inner) {
  IndexMap result;
  result.reserve(outer.size());
  for (const IndexExpr& expr : outer) result.push_back(compose(expr, inner));
  return result;
}

Interval image(const IndexExpr& expr, const Box& box) {
  Interval result{expr.offset, expr.offset + 1};
  for (const auto [loop, coefficient] : expr.terms) {
    if (box[loop].empty()) return {};
    const Index first = coefficient * box[loop].begin;
    const Index last = coefficient * (box[loop].end - 1);
    result.begin += std::min(first, last);
    result.end += std::max(first, last);
  }
  return result;
}

Box image(const IndexMap& map, const Box& box) {
  Box result;
  result.reserve(map.size());
  for (const IndexExpr& expr : map) result.push_back(image(expr, box));
  return result;
}

Extents coefficients(const IndexExpr& expr, int loop_count) {
  Extents result(loop_count);
  for (const auto [loop, coefficient] : expr.terms) result[loop] += coefficient;
  return result;
}

std::vector<int> colliding_loops(const IndexExpr& expr, const Extents& extents) {
  std::vector<Term> terms(expr.terms.begin(), expr.terms.end());
  std::erase_if(terms, [&](Term term) { return extents[term.loop] <= 1; });
  std::ranges::sort(terms, {}, [](Term term) { return std::abs(term.coefficient); });
  const auto is_one_to_one = [&] {
    Index reach = 0;
    for (const auto [loop, coefficient] : terms) {
      if (std::abs(coefficient) <= reach) return false;
      reach += std::abs(coefficient) * (extents[loop] - 1);
    }
    return true;
  };
  std::vector<int> loops;
  while (!is_one_to_one()) {
    const auto shortest =
        std::ranges::min_element(terms, {}, [&](Term term) { return extents[term.loop]; });
    loops.push_back(shortest->loop);
    terms.erase(shortest);
  }
  return loops;
}

std::optional<IndexMap> invert_permutation(const IndexMap& map, const Extents& extents,
                                           const Extents& sizes) {
  IndexMap inverse(extents.size());
  for (int axis = 0; axis < std::ssize(map); ++axis) {
    const auto& [terms, offset] = map[axis];
    if (offset == 0 && terms.empty() && sizes[axis] == 1) continue;
    if (offset != 0 || terms.size() != 1 || terms[0].coefficient != 1) return std::nullopt;
    const int loop = terms[0].loop;
    if (extents[loop] != sizes[axis] || !inverse[loop].terms.empty()) return std::nullopt;
    inverse[loop] = IndexExpr::of(axis);
  }
  for (std::size_t loop = 0; loop < extents.size(); ++loop) {
    if (inverse[loop].terms.empty() && extents[loop] != 1) return std::nullopt;
  }
  return inverse;
}

}  // namespace einloom
