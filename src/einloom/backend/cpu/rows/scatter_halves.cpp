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
        alignas(kAlignment) float wide[2][kColumns];
        void* const to = static_cast<std::byte*>(destination) + first * out_bytes;
        void* const sums = narrow_ == nullptr ? to : wide[0];
        widen_(sums, updates + own[0].offset + first, nullptr, nullptr, count, 0);
        for (const KeyedRow& term : own.subspan(1)) {
          widen_(wide[1], updates + term.offset + first, nullptr, nullptr, count, 0);
          add_(sums, sums, wide[1], nullptr, count, 0);
        }
        if (narrow_ != nullptr) narrow_(to, sums, nullptr, nullptr, count, 0);
      }
    });
  }

 private:
  static constexpr Index kColumns = 2048;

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
