#include "einloom/backend/reference/stages.h"

#include <algorithm>

#include "einloom/backend/reference/elements.h"
#include "einloom/prim/cumulate.h"
#include "einloom/prim/parts.h"

namespace einloom::reference {
namespace {

// Calls `visit` with the first point of each row.
template <class Visit>
void for_each_row(Extents extents, const Visit& visit) {
  std::fill_n(extents.begin(), prim::kStageFactors, 1);
  Extents point(extents.size());
  do {
    visit(point);
  } while (next_position(point, extents));
}

template <class Wide>
HostKernel running_sums(const BoundCall& bound) {
  return [extents = bound.extents, x = bound.inputs[0], totals = bound.inputs[1],
          y = bound.outputs[0], own_part = bound.call.origin[1],
          how = *bound.call.as<prim::Cumulate>()](Pointers in, Pointers out) {
    for_each_row(extents, [&](Extents point) {
      Wide sum = 0;
      for (point[2] = 0; point[2] < extents[2]; ++point[2]) {
        const bool is_earlier = how.reverse ? point[2] > own_part : point[2] < own_part;
        if (is_earlier) sum += read<Wide>(totals, in[1], point);
      }
      for (Index i = 0; i < extents[0]; ++i) {
        point[0] = how.reverse ? extents[0] - 1 - i : i;
        const Wide before = sum;
        sum += read<Wide>(x, in[0], point);
        write(y, out[0], point, how.exclusive ? before : sum);
      }
    });
  };
}

template <class Wide>
HostKernel sorted_rows(const BoundCall& bound) {
  return [extents = bound.extents, inputs = bound.inputs, outputs = bound.outputs,
          origin = bound.call.origin[0]](Pointers in, Pointers out) {
    const bool merges = inputs.size() == 2;
    for_each_row(extents, [&](Extents point) {
      std::vector<std::pair<Wide, Index>> entries;
      do {
        const Index position = merges ? read<Index>(inputs[1], in[1], point) : origin + point[0];
        if (position >= 0) entries.emplace_back(read<Wide>(inputs[0], in[0], point), position);
      } while (next_position(std::span(point).first(2), std::span(extents).first(2)));
      std::ranges::stable_sort(entries, [](const auto& a, const auto& b) {
        return a.first > b.first || (std::isnan(a.first) && !std::isnan(b.first));
      });
      entries.resize(extents[2], {0, -1});
      for (; point[2] < extents[2]; ++point[2]) {
        if (!merges) write(outputs[0], out[0], point, entries[point[2]].first);
        write(outputs.back(), out.back(), point, entries[point[2]].second);
      }
    });
  };
}

}  // namespace

HostKernel cumulate_kernel(const BoundCall& bound) {
  return is_float(bound.inputs[0].dtype) ? running_sums<double>(bound)
                                         : running_sums<std::uint64_t>(bound);
}

HostKernel top_k_kernel(const BoundCall& bound) {
  return is_float(bound.inputs[0].dtype) ? sorted_rows<double>(bound) : sorted_rows<Index>(bound);
}

}  // namespace einloom::reference
