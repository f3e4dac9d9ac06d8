#include "einloom/ops/einsum/partial_shape.h"

#include "einloom/base/fail.h"

namespace einloom {

void check_sizes(const PartialShape& shape, std::string_view function) {
  for (const std::optional<Index>& size : shape) {
    if (size.value_or(0) < 0) {
      fail("{}: the shape {} has a negative size. An unknown size is None.", function,
           to_string(shape));
    }
  }
}

std::string to_string(const PartialShape& shape) {
  std::string text;
  for (const std::optional<Index>& size : shape) {
    text.append(text.empty() ? "" : ", ").append(size ? std::to_string(*size) : "None");
  }
  return fmt::format("({}{})", text, shape.size() == 1 ? "," : "");
}

}  // namespace einloom
