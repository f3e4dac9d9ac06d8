#include "einloom/ops/einsum/types.h"

#include <algorithm>
#include <array>
#include <vector>

#include "einloom/base/fail.h"

namespace einloom {
namespace {

constexpr std::array<std::string_view, 5> kCastingNames{"no", "equiv", "safe", "same_kind",
                                                        "unsafe"};

// Promotion isn't associative: int8 and uint8 need int16, but float16 holds both. Like NumPy, start
// from the highest kind.
DType promote_all(std::vector<DType> dtypes) {
  DType result = *std::ranges::max_element(dtypes, {}, kind_of);
  for (const DType dtype : dtypes) result = promote(result, dtype);
  return result;
}

}  // namespace

Casting parse_casting(std::string_view name) {
  const auto* found = std::ranges::find(kCastingNames, name);
  if (found == kCastingNames.end()) {
    fail(R"(casting must be "no", "equiv", "safe", "same_kind" or "unsafe", not "{}".)", name);
  }
  return static_cast<Casting>(found - kCastingNames.begin());
}

bool can_cast(DType from, DType to, Casting casting) {
  if (from == to || casting == Casting::Unsafe) return true;
  if (casting == Casting::SameKind) return kind_of(from) <= kind_of(to);
  return casting == Casting::Safe && promote(from, to) == to;
}

ContractionTypes einsum_types(std::span<const DType> operands, std::optional<DType> dtype,
                              std::optional<DType> out, Casting casting) {
  if (operands.empty()) fail("einsum: there must be at least one operand.");
  std::vector<DType> all(operands.begin(), operands.end());
  if (out) all.push_back(*out);
  const DType result = dtype ? *dtype : promote_all(std::move(all));

  const std::string_view rule = kCastingNames[static_cast<int>(casting)];
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (!can_cast(operands[i], result, casting)) {
      fail<TypeError>("einsum: cannot cast operand {} from {} to {} under casting=\"{}\".", i,
                      name_of(operands[i]), name_of(result), rule);
    }
  }
  if (out && !can_cast(result, *out, casting)) {
    fail<TypeError>("einsum: cannot cast the result from {} to out's {} under casting=\"{}\".",
                    name_of(result), name_of(*out), rule);
  }
  return {accumulator_type(result), result};
}

ContractionTypes dot_general_types(DType lhs, DType rhs, std::optional<DType> preferred) {
  if (!preferred) return einsum_types(std::array{lhs, rhs});
  for (const DType operand : {lhs, rhs}) {
    if (kind_of(operand) > kind_of(*preferred) &&
        !(is_integer(operand) && is_integer(*preferred))) {
      fail<TypeError>("dot_general: a preferred_element_type of {} cannot hold products of {}.",
                      name_of(*preferred), name_of(operand));
    }
  }
  // Integers wrap, so a wider accumulator would give the same low bits.
  if (!is_inexact(*preferred)) return {*preferred, *preferred};
  return {accumulator_type(promote_all({lhs, rhs, *preferred})), *preferred};
}

}  // namespace einloom
