#include "einloom/lower/table_parts.h"

#include "einloom/prim/gather.h"

namespace einloom {
namespace {

// A GPU's kernel has code and an argument for each.
constexpr Index kMostTables = 16;

}  // namespace

std::optional<std::vector<Source>> later_table_parts(const Program& program, Shards& shards,
                                                     const Plan::Compute& gather, const Node& node,
                                                     const Grid& grid, Extents coordinates) {
  if (dynamic_cast<const prim::Gather*>(gather.primitive.get()) == nullptr) return std::nullopt;
  const Split& rows = gather.factors[0];
  const Index count = grid.count(rows.axes);
  if (count == 1 || count > kMostTables || rows.extent % count != 0 ||
      std::ssize(shards.members_of(grid)) < grid.size())
    return std::nullopt;

  for (const int axis : rows.axes) coordinates[axis] = 0;
  const Instruction loops{.extents = sizes_of(parts_of(gather.factors, grid, coordinates))};
  std::vector<Source> parts;
  const auto strides_of = [&](const Source& part) {
    return to_strides(program, loops, std::get<Access>(part.elements)).strides;
  };
  do {
    IndexMap from_first = identity_map(static_cast<int>(gather.factors.size()));
    from_first[0].offset = rows.part(grid, coordinates).begin;
    const Source& held =
        shards.at(gather.operands[0], grid.processors()[grid.position(coordinates)]);
    if (!std::holds_alternative<Access>(held.elements)) return std::nullopt;
    parts.push_back(held.through(compose(node.signature.operands[0], from_first)));
    if (strides_of(parts.back()) != strides_of(parts[0])) return std::nullopt;
  } while (grid.advance(coordinates, rows.axes));
  parts.erase(parts.begin());
  return parts;
}

}  // namespace einloom
