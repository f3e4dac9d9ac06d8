#include "einloom/runtime/feeds.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstring>

#include "einloom/base/fail.h"
#include "einloom/base/memory.h"
#include "einloom/runtime/array_copy.h"

namespace einloom {
namespace {

bool changes_kind(DType from, DType to) {
  if (is_complex(to) || from == DType::Bool) return false;
  return is_complex(from) || to == DType::Bool || (is_float(from) && !is_float(to));
}

// Through float64, which sees a change of sign as well as lost high bits.
bool same_numbers(const Array& a, const Array& b) {
  const Array wide_a = astype(a, DType::Float64);
  const Array wide_b = astype(b, DType::Float64);
  return std::memcmp(wide_a.raw_data(), wide_b.raw_data(), byte_count(DType::Float64, a.shape())) ==
         0;
}

}  // namespace

void expect_known_feeds(const Feeds& feeds, const std::set<std::string>& placeholders) {
  for (const auto& [name, array] : feeds) {
    if (placeholders.contains(name)) continue;
    fail(R"(there is no placeholder "{}" to feed; the graph has [{}])", name,
         fmt::join(placeholders, ", "));
  }
}

Array prepare_feed(const FeedSlot& slot, const Feeds& feeds) {
  const auto& [name, dtype, shape, sizes] = slot;
  const auto found = feeds.find(name);
  if (found == feeds.end()) fail(R"(placeholder "{}" {} was not fed)", name, to_string(shape));
  const Array& array = found->second;
  if (array.shape() != sizes && sizes != shape.to_integer_list()) {
    fail(R"(this rank's part of placeholder "{}" {} has the shape {}, but it was fed {})", name,
         to_string(shape), to_string(sizes), to_string(array.shape()));
  }
  if (array.shape() != sizes) {
    fail(R"(placeholder "{}" has the dimensions {}, but was fed an array of shape {})", name,
         to_string(shape), to_string(array.shape()));
  }
  if (array.dtype() == dtype && array.is_contiguous()) return array;
  if (changes_kind(array.dtype(), dtype)) {
    fail<TypeError>(R"(placeholder "{}" is {}, but was fed {}. Convert the array first.)", name,
                    name_of(dtype), name_of(array.dtype()));
  }
  Array converted = astype(array, dtype);
  if (is_integer(dtype) && promote(array.dtype(), dtype) != dtype &&
      !same_numbers(array, converted)) {
    fail(R"(placeholder "{}" is {}, which can't hold all the numbers that it was fed)", name,
         name_of(dtype));
  }
  return converted;
}

}  // namespace einloom
