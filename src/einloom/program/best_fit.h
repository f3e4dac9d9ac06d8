#pragma once

#include <map>
#include <set>

#include "einloom/base/extents.h"
#include "einloom/base/fail.h"

namespace einloom {

/// Hands out the smallest hole that fits, and merges neighbouring holes.
class BestFit {
 public:
  Index take(Index bytes) {
    const auto hole = by_size_.lower_bound({bytes, 0});
    if (hole != by_size_.end()) {
      const auto [size, offset] = *hole;
      erase(offset);
      if (size > bytes) insert(offset + bytes, size - bytes);
      return offset;
    }
    Index offset = end_;
    if (!by_offset_.empty() && by_offset_.rbegin()->first + by_offset_.rbegin()->second == end_) {
      offset = by_offset_.rbegin()->first;
      erase(offset);
    }
    if (__builtin_add_overflow(offset, bytes, &end_)) {
      fail<MemoryError>("the program's temporary tensors need more than 2^63 bytes");
    }
    return offset;
  }

  void give_back(Index offset, Index bytes) {
    if (by_offset_.contains(offset + bytes)) bytes += erase(offset + bytes);
    if (auto before = by_offset_.lower_bound(offset); before != by_offset_.begin()) {
      const auto [start, size] = *--before;
      if (start + size == offset) {
        bytes += erase(start);
        offset = start;
      }
    }
    insert(offset, bytes);
  }

  Index end() const { return end_; }

 private:
  void insert(Index offset, Index size) {
    by_offset_[offset] = size;
    by_size_.emplace(size, offset);
  }
  Index erase(Index offset) {
    const Index size = by_offset_.extract(offset).mapped();
    by_size_.erase({size, offset});
    return size;
  }

  std::map<Index, Index> by_offset_;
  std::set<std::pair<Index, Index>> by_size_;
  Index end_ = 0;
};

}  // namespace einloom
