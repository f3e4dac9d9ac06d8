#include "einloom/search/footprint.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

namespace einloom::search {

Footprint footprint_of(const GraphData& graph, const Lowered& lowered) {
  const Program& program = lowered.program;
  Footprint footprint{.arena_bytes = program.arena_bytes};
  const std::vector<Interval> lives = lifetimes_of(program);
  std::map<ValueId, Index> sizes;
  std::vector<Index> changes(program.instructions.size() + 1);
  // A buffer that takes over another's place in the instruction that ends that one counts once.
  std::set<std::pair<Index, Index>> ending;
  for (std::size_t id = 0; id < lives.size(); ++id) {
    const Buffer& buffer = program.buffers[id];
    if (buffer.slot == Buffer::kArena && lives[id].size() > 1)
      ending.emplace(buffer.offset, lives[id].end - 1);
  }
  for (std::size_t id = 0; id < lives.size(); ++id) {
    const Buffer& buffer = program.buffers[id];
    const auto [first, end] = lives[id];
    const Slot& slot = lowered.slots[buffer.slot];
    if (const auto* shard = std::get_if<VariableShard>(&slot)) {
      footprint.variable_bytes += buffer.bytes();
      sizes[graph.variables[shard->variable].value] += buffer.bytes();
    } else if (std::holds_alternative<OutputSlot>(slot)) {
      footprint.output_bytes += buffer.bytes();
    } else if (buffer.slot == Buffer::kArena && first < end) {
      changes[ending.contains({buffer.offset, first}) ? first + 1 : first] += buffer.bytes();
      changes[end] -= buffer.bytes();
      if (buffer.node >= 0) {
        Index& size = sizes[graph.nodes[buffer.node].results[0]];
        size = std::max(size, buffer.bytes());
      }
    }
  }
  Index live = 0;
  for (std::size_t index = 0; index < program.instructions.size(); ++index) {
    live += changes[index];
    footprint.timeline.push_back({program.instructions[index].node, live});
  }
  for (const auto& [value, bytes] : sizes) footprint.tensors.push_back({value, bytes});
  std::ranges::stable_sort(footprint.tensors, std::greater(), &Footprint::Tensor::bytes);
  return footprint;
}

Topology first_process(const MeshOptions& shared, const std::map<std::string, MeshOptions>& meshes,
                       std::optional<int> rank_count) {
  return Topology(shared, meshes, 0,
                  rank_count ? *rank_count : Topology(shared, meshes).world().size());
}

std::string in_binary_units(double bytes) {
  constexpr std::array kUnits{"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
  std::size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  const int decimals = unit == 0 || bytes >= 100 ? 0 : bytes >= 10 ? 1 : 2;
  return fmt::format("{:.{}f} {}", bytes, decimals, kUnits[unit]);
}

}  // namespace einloom::search
