#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace einloom {

/// The most operands of one einsum. The search for an order is quadratic in them at worst.
inline constexpr int kMaxOperands = 10'000;
/// Numbered labels stay below this, so that each has a Unicode character.
inline constexpr int kMaxLabelNumber = 1'000'000;

/// Stands for "..." among subscripts.
inline constexpr int kEllipsis = -1;
/// The code points of one term's labels, with at most one kEllipsis.
using Subscripts = std::vector<int>;

struct Equation {
  std::vector<Subscripts> operands;
  /// If the text has no "->": an ellipsis, then the labels that appear once, in code point order.
  Subscripts output;
};

/// Parses UTF-8 text such as "...ij,jk->...ik". A label is an ASCII letter or any character beyond
/// ASCII, and spaces are skipped. Throws ValueError, with a caret under the fault.
Equation parse_equation(std::string_view text);

/// The text for NumPy's sublist form, whose labels are numbers or kEllipsis. 0 to 25 become A to Z,
/// 26 to 51 a to z, and the rest characters beyond ASCII, all in rising order.
std::string equation_from_sublists(std::span<const std::vector<int>> operands,
                                   const std::optional<std::vector<int>>& output = {});

/// The code point that equation_from_sublists gives this number.
int numbered_label(int number);

/// Subscripts as UTF-8 text.
std::string spell(std::span<const int> subscripts);

}  // namespace einloom
