#include <optional>

#include "einloom/backend/cpu/fused.h"
#include "einloom/backend/cpu/fused/kernels.h"
#include "einloom/backend/cpu/rows/kernels.h"
#include "einloom/backend/cpu/rows/scattering.h"
#include "einloom/base/memory.h"

namespace einloom::cpu::rows {
namespace {

constexpr DType kSumType = DType::Float32;

// Converts a row at a time, in the first cache.
class HalfRowScatter : Scattering {
 public:
  explicit HalfRowScatter(const BoundCall& bound)
      : Scattering(bound),
        widen_(cast(bound.inputs[0].dtype, kSumType)),
        narrow_(bound.outputs[0].dtype == kSumType ? nullptr
                                                   : cast(kSumType, bound.outputs[0].dtype)),
        add_(fused::find_map_kernel(ScalarFunction::Add, kSumType, kSumType).run) {}

  void operator()(Pointers inputs, Pointers outputs) const {
    const auto* updates = static_cast<const std::uint16_t*>(inputs[0]);
    sort_and_sum(inputs[1], outputs[0], [&](std::span<const KeyedRow> own, void* destination) {
      for (Index first = 0; first < row.extent; first += kColumns) {
        const Index count = std::min(kColumns, row.extent - first);
        void* const to = static_cast<std::byte*>(destination) + first * out_bytes;
        alignas(kAlignment) float sums[kColumns];
        add_up(updates + first, own, count, narrow_ == nullptr ? to : sums);
        if (narrow_ != nullptr) narrow_(to, sums, nullptr, nullptr, count, 0);
      }
    });
  }

 private:
  static constexpr Index kColumns = 1024;

  // Pairwise, so that the error of a long sum stays small.
  void add_up(const std::uint16_t* updates, std::span<const KeyedRow> own, Index count,
              void* sums) const {
    if (own.size() == 1) return widen_(sums, updates + own[0].offset, nullptr, nullptr, count, 0);
    alignas(kAlignment) float rest[kColumns];
    add_up(updates, own.first(own.size() / 2), count, sums);
    add_up(updates, own.subspan(own.size() / 2), count, rest);
    add_(sums, sums, rest, nullptr, count, 0);
  }

  static fused::MapFunction cast(DType from, DType to) {
    return fused::find_map_kernel(ScalarFunction::Cast, from, to).run;
  }

  fused::MapFunction widen_;
  fused::MapFunction narrow_;
  fused::MapFunction add_;
};

// A dense float32 twin of a half operand or result.
struct WideTwin {
  WideTwin(const Extents& extents, StridedAccess& access, bool is_result) {
    if (access.dtype == kSumType) return;
    auto [dense, count] = dense_like(extents, access);
    dense.dtype = kSumType;
    bytes = count * size_of(kSumType);
    convert.emplace(is_result ? transfer_loop(extents, &dense, access)
                              : transfer_loop(extents, &access, dense));
    access = dense;
  }

  Index bytes = 0;
  std::optional<FusedPlan> convert;
};

}  // namespace

HostKernel half_scatter_kernel(const BoundCall& bound) {
  if (const Scattering loops(bound); loops.has_wide_rows() && loops.row.step.data == 1)
    return HalfRowScatter(bound);
  BoundCall wide = bound;
  const WideTwin updates(bound.extents, wide.inputs[0], false);
  const WideTwin sums(bound.extents, wide.outputs[0], true);
  return [updates, sums, scatter = scatter_kernel(wide)](Pointers inputs, Pointers outputs) {
    const Block terms = allocate(updates.bytes, "scatter_add's updates");
    const Block totals = allocate(sums.bytes, "scatter_add's sums");
    const std::array<void*, 2> operands{terms.get(), inputs[1]};
    void* const result = sums.convert ? totals.get() : outputs[0];
    if (updates.convert) updates.convert->run(inputs, {operands.data(), 1});
    scatter(operands, {&result, 1});
    if (sums.convert) sums.convert->run({&result, 1}, outputs);
  };
}

}  // namespace einloom::cpu::rows
