#pragma once

#include <cstdint>
#include <tuple>
#include <type_traits>
#include <vector>

#include "einloom/base/extents.h"

namespace einloom::cpu::rows {

/// Integers that are ordered as the elements are, with NaN on top.
template <class T>
using KeyOf = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;

/// Elements that may be among the largest of a row, with equal ones in order of position. One
/// object serves many rows, so that they share its memory.
template <class Key>
struct Candidates {
  struct Ranked {
    std::make_unsigned_t<Key> key;
    std::int32_t position;
  };

  Index count = 0;
  std::vector<Key> keys;       ///< May be longer than `count`.
  std::vector<Key> positions;  ///< As long as `keys`.
  std::vector<Ranked> sorted;  ///< What `sort` leaves: the positions, from the largest key down.
  std::vector<Ranked> spare;
  std::vector<Key> maxima;

  void make_room(Index more) {
    if (count + more <= std::ssize(keys)) return;
    keys.resize(2 * (count + more));
    positions.resize(keys.size());
  }
};

template <class T>
struct SelectKernels {
  /// Appends the `k` largest of a contiguous row, and usually few others. `first` is the position
  /// of row[0].
  void (*collect)(const T* row, Index length, Index first, Index k, Candidates<KeyOf<T>>& found);
  void (*sort)(Candidates<KeyOf<T>>& found);
  /// The position of the k-th largest candidate, counting from 1.
  Index (*select)(Candidates<KeyOf<T>>& found, Index k);
};

using AllSelectKernels = std::tuple<SelectKernels<float>, SelectKernels<double>,
                                    SelectKernels<std::int32_t>, SelectKernels<std::int64_t>>;

/// For the current instruction set.
AllSelectKernels select_kernels();

}  // namespace einloom::cpu::rows
