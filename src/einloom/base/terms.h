#pragma once

#include <algorithm>
#include <initializer_list>
#include <vector>

#include "einloom/base/extents.h"

namespace einloom {

struct Term {
  int loop;
  Index coefficient = 1;

  bool operator==(const Term&) const = default;
};

/// A list that holds its first term without allocating. Nearly every index has just one, and
/// lowering makes millions of them.
class Terms {
 public:
  Terms() = default;
  Terms(std::initializer_list<Term> terms) {
    for (const Term term : terms) push_back(term);
  }

  const Term* begin() const { return many_.empty() ? &only_ : many_.data(); }
  const Term* end() const { return begin() + size(); }
  Term* begin() { return many_.empty() ? &only_ : many_.data(); }
  Term* end() { return begin() + size(); }
  std::size_t size() const {
    return many_.empty() ? std::size_t{only_.loop != kNone} : many_.size();
  }
  bool empty() const { return size() == 0; }
  const Term& operator[](std::size_t i) const { return begin()[i]; }
  Term& operator[](std::size_t i) { return begin()[i]; }
  bool operator==(const Terms& other) const {
    return std::equal(begin(), end(), other.begin(), other.end());
  }

  void push_back(Term term) {
    if (empty()) {
      only_ = term;
      return;
    }
    if (many_.empty()) many_.push_back(only_);
    many_.push_back(term);
  }

 private:
  static constexpr int kNone = -1;

  Term only_{kNone};
  std::vector<Term> many_;  // All of them, if there are several.
};

}  // namespace einloom
