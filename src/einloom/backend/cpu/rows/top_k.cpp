#include "einloom/prim/top_k.h"
#include "einloom/backend/cpu/fused.h"
#include "einloom/backend/cpu/rows/kernels.h"
#include "einloom/backend/cpu/rows/nest.h"
#include "einloom/backend/cpu/rows/select_kernels.h"
#include "einloom/backend/cpu/threads.h"
#include "einloom/base/memory.h"
#include "einloom/prim/parts.h"

namespace einloom::cpu {
namespace {

using namespace rows;

// Long rows are searched in pieces, which stay in the second cache between the two passes, and
// which threads can share.
constexpr Index kPieceLength = 1 << 16;
// Each piece yields over k candidates, so it must be much longer than k.
constexpr Index kLeastPiecePerResult = 256;
// Sorting one result takes about as long as reading this many bytes.
constexpr Index kResultBytes = 512;

template <class Visitor>
HostKernel visit_select_kernels(DType dtype, const Visitor& visitor) {
  const auto [floats, doubles, words, double_words] = select_kernels();
  if (is_float(dtype)) return size_of(dtype) == 4 ? visitor(floats) : visitor(doubles);
  return size_of(dtype) == 4 ? visitor(words) : visitor(double_words);
}

// Searches contiguous rows. The `second` offsets are those of the output values.
template <class T>
struct Search {
  using Found = Candidates<KeyOf<T>>;

  void operator()(Pointers inputs, Pointers outputs) const {
    const Index bytes = length * Index{sizeof(T)} + ranks.extent * kResultBytes;
    share_out(rows.size(), bytes, [&](Index begin, Index end) {
      Found found;
      rows.for_each(begin, end, [&](Offsets at) {
        const T* row = static_cast<const T*>(inputs[0]) + at.data;
        collect(row, found);
        if (last_only) {
          static_cast<std::int32_t*>(outputs[1])[at.out + ranks.step.out * (ranks.extent - 1)] =
              static_cast<std::int32_t>(kernels.select(found, ranks.extent));
          return;
        }
        kernels.sort(found);
        for (Index rank = 0; rank < ranks.extent; ++rank, at = at + ranks.step) {
          const bool exists = rank < found.count;
          const Index position = exists ? found.sorted[rank].position : 0;
          static_cast<T*>(outputs[0])[at.second] = row[position];
          static_cast<std::int32_t*>(outputs[1])[at.out] =
              static_cast<std::int32_t>(exists ? origin + position : -1);
        }
      });
    });
  }

  void collect(const T* row, Found& found) const {
    const Index k = ranks.extent;
    const Index pieces = length / std::max(kPieceLength, k * kLeastPiecePerResult);
    found.count = 0;
    if (pieces <= 1) return kernels.collect(row, length, 0, k, found);
    std::vector<Found> parts(pieces);
    parallel_for(pieces, [&](Index i) {
      const Interval piece = split_interval({0, length}, pieces, i);
      kernels.collect(row + piece.begin, piece.size(), piece.begin, k, parts[i]);
    });
    for (const Found& part : parts) {
      found.make_room(part.count);
      std::copy_n(part.keys.begin(), part.count, found.keys.begin() + found.count);
      std::copy_n(part.positions.begin(), part.count, found.positions.begin() + found.count);
      found.count += part.count;
    }
  }

  SelectKernels<T> kernels;
  Nest rows;
  Loop ranks;
  Index length;
  Index origin;
  bool last_only;
};

template <class T>
struct Merge {
  void operator()(Pointers inputs, Pointers outputs) const {
    share_out(rows.size(), entries.size() * kResultBytes / 4, [&](Index begin, Index end) {
      Candidates<KeyOf<T>> found;
      std::vector<T> values;
      std::vector<std::int32_t> positions;
      rows.for_each(begin, end, [&](Offsets at) {
        values.clear();
        positions.clear();
        entries.for_each(0, entries.size(), [&](Offsets entry) {
          const auto position = static_cast<const std::int32_t*>(inputs[1])[(at + entry).second];
          if (position < 0) return;
          values.push_back(static_cast<const T*>(inputs[0])[(at + entry).data]);
          positions.push_back(position);
        });
        found.count = 0;
        kernels.collect(values.data(), std::ssize(values), 0, ranks.extent, found);
        kernels.sort(found);
        for (Index rank = 0; rank < ranks.extent; ++rank, at = at + ranks.step) {
          static_cast<std::int32_t*>(outputs[0])[at.out] = positions[found.sorted[rank].position];
        }
      });
    });
  }

  SelectKernels<T> kernels;
  Nest rows;
  Nest entries;
  Loop ranks;
};

HostKernel copy_and_search(const BoundCall& bound) {
  // Factor 0 goes last, so that rows become contiguous.
  Extents extents = bound.extents;
  StridedAccess rotated = bound.inputs[0];
  std::ranges::rotate(extents, extents.begin() + 1);
  std::ranges::rotate(rotated.strides, rotated.strides.begin() + 1);
  rotated.strides.back() = 1;
  auto [dense, count] = dense_like(extents, rotated);
  std::ranges::rotate(dense.strides, dense.strides.end() - 1);
  BoundCall contiguous = bound;
  contiguous.inputs = {dense};
  return [copy = FusedPlan(transfer_loop(bound.extents, bound.inputs.data(), dense)),
          search = top_k_kernel(contiguous),
          bytes = count * size_of(dense.dtype)](Pointers inputs, Pointers outputs) {
    const Block block = allocate(bytes, "the rows of top_k");
    void* const copied = block.get();
    copy.run(inputs, {&copied, 1});
    search({&copied, 1}, outputs);
  };
}

}  // namespace

HostKernel top_k_kernel(const BoundCall& bound) {
  if (bound.inputs[0].strides[0] != 1 && bound.extents[0] > 1) return copy_and_search(bound);
  std::vector<Loop> loops = loops_of(bound, 0);
  for (std::size_t i = 0; i < loops.size(); ++i) loops[i].step.second = bound.outputs[0].strides[i];
  // A dimension of size 1 is whole in one part even where it is split, and then is merged.
  const prim::TopK& top_k = *bound.call.as<prim::TopK>();
  const bool last_only = top_k.last_only && top_k.length == loops[0].extent && loops[2].extent > 1;
  const Nest rows({loops.begin() + prim::kStageFactors, loops.end()});
  return visit_select_kernels(bound.inputs[0].dtype, [&]<class T>(const SelectKernels<T>& kernels) {
    return HostKernel(
        Search<T>{kernels, rows, loops[2], loops[0].extent, bound.call.origin[0], last_only});
  });
}

HostKernel merge_top_k_kernel(const BoundCall& bound) {
  std::vector<Loop> loops = loops_of(bound, 0);
  // Ties go by part, so the parts must be the outer loop whatever the strides.
  loops[0].step.out = 1;
  const Nest entries({loops[0], loops[1]});
  const Nest rows(loops_of(bound, prim::kStageFactors));
  return visit_select_kernels(bound.inputs[0].dtype, [&]<class T>(const SelectKernels<T>& kernels) {
    return HostKernel(Merge<T>{kernels, rows, entries, loops[2]});
  });
}

}  // namespace einloom::cpu
