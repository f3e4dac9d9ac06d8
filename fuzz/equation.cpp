// An equation, then one line per operand, with a character per axis: a digit, or else an unknown
// size. The line "*" is an unknown rank.

#include "einloom/ops/einsum/resolve.h"
#include "fuzz.h"

namespace einloom {
namespace {

void check_round_trip(const Equation& equation) {
  std::string text;
  for (const Subscripts& term : equation.operands) text += spell(term) + ",";
  text.pop_back();
  const Equation again =
      accepted([&] { return parse_equation(text + "->" + spell(equation.output)); });
  expect(again.operands == equation.operands && again.output == equation.output,
         "an equation survives being spelled out");
}

void check_resolved(const ResolvedEinsum& resolved, const std::vector<Extents>& shapes) {
  for (std::size_t operand = 0; operand < shapes.size(); ++operand) {
    const Labels& axes = resolved.operand_axes[operand];
    expect(axes.size() == shapes[operand].size(), "every axis has a label");
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      const Index size = axes[axis] == kBroadcastAxis ? 1 : resolved.network.sizes.at(axes[axis]);
      expect(shapes[operand][axis] == size, "an axis has its label's size, or is broadcast");
    }
  }
}

}  // namespace

void fuzz(std::string_view input) {
  const std::string text = take_line(input);
  const Equation equation = parse_equation(text);
  check_round_trip(equation);

  std::vector<std::optional<PartialShape>> partial_shapes;
  std::vector<Extents> shapes;
  bool all_known = true;
  while (!input.empty()) {
    PartialShape partial;
    Extents& shape = shapes.emplace_back();
    for (const char size : take_line(input)) {
      const bool known = size >= '0' && size <= '9';
      all_known = all_known && known;
      shape.push_back(size - '0');
      partial.push_back(known ? std::optional(shape.back()) : std::nullopt);
    }
    partial_shapes.push_back(shape == Extents{'*' - '0'} ? std::nullopt : std::optional(partial));
  }
  const std::optional<PartialShape> inferred = einsum_shape(text, partial_shapes);
  if (!all_known) return;
  const ResolvedEinsum resolved = accepted([&] { return resolve_einsum(equation, shapes); });
  check_resolved(resolved, shapes);
  expect(inferred == known_shape(resolved.output_shape()), "einsum_shape gives the result's shape");
}

}  // namespace einloom
