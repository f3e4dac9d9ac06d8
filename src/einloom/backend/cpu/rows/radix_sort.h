#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

namespace einloom::cpu::rows {

/// Sorts stably by the member `key`, which is from 0 to `largest`. `spare` is working space.
template <class Item>
void radix_sort(std::vector<Item>& items, std::vector<Item>& spare, std::uint64_t largest) {
  constexpr int kDigitBits = 8;  // The buckets' write positions then stay in the first cache.
  constexpr std::size_t kBuckets = std::size_t{1} << kDigitBits;
  spare.resize(items.size());
  for (int shift = 0; shift < static_cast<int>(std::bit_width(largest)); shift += kDigitBits) {
    const auto bucket = [shift](const Item& item) {
      return static_cast<std::size_t>(item.key >> shift) % kBuckets;
    };
    std::array<std::size_t, kBuckets> starts{};
    for (const Item& item : items) ++starts[bucket(item)];
    std::size_t total = 0;
    for (std::size_t& start : starts) total += std::exchange(start, total);
    for (const Item& item : items) spare[starts[bucket(item)]++] = item;
    items.swap(spare);
  }
}

}  // namespace einloom::cpu::rows
