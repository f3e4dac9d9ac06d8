// A shape, then a list of dimensions whose sizes may be left out.

#include "einloom/base/shape.h"

#include "fuzz.h"

namespace einloom {

void fuzz(std::string_view input) {
  const Shape shape(take_line(input));
  const std::string text = to_string(shape);
  expect(accepted([&] { return Shape(text.substr(1, text.size() - 2)); }) == shape,
         "a shape survives being printed");
  expect(!shape.contains(shape.unused_name("a")), "an unused name is unused");

  const Shape other = DimensionRefs(std::string(input)).resolve(shape);
  const Shape merged = merge("fuzz", shape, other);
  accepted([&] { expect_within("fuzz", other, merged); });
  expect(merged - shape == other - shape, "merging adds only what was missing");
  expect(merged.size() >= 0, "a count never overflows");
}

}  // namespace einloom
