// Tiles on the BF16 and VNNI extensions of AVX-512. Highway 1.0.3 has no target with both, so the
// two instructions are written as assembly, and the processor is asked whether it has them.

#include "einloom/backend/cpu/contract/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "einloom/backend/cpu/contract/grouped_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "einloom/backend/cpu/contract/arithmetic-inl.h"
#include "einloom/backend/cpu/contract/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace einloom::cpu::contract::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX3
namespace {

struct BFloat16Pairs : RealArithmetic<float> {
  static HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector sum) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
};

// The instruction wants lhs unsigned. So 128 is added to it, and sums start from -128 · Σ rhs.
struct Int8Quads : RealArithmetic<std::uint32_t> {
  static HWY_INLINE Vector broadcast(const std::byte* at) {
    return hn::Xor(RealArithmetic::broadcast(at), hn::Set(Tag(), 0x80808080));
  }
  static HWY_INLINE Vector start(const std::byte* rhs) { return load(rhs); }
  static HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector sum) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
};

template <class Narrow>
void interleave(const std::byte* from, std::byte* to, Index steps, Index length) {
  constexpr int kGroup = 4 / sizeof(Narrow);
  const hn::ScalableTag<std::uint32_t> d;
  const hn::Rebind<Narrow, decltype(d)> narrow;
  auto* const starts = reinterpret_cast<std::uint32_t*>(to);
  std::fill_n(starts, length, 0);
  for (Index step = 0; step < steps; step += kGroup) {
    const Narrow* const rows = reinterpret_cast<const Narrow*>(from) + step * length;
    for (Index i = 0; i < length; i += hn::MaxLanes(d)) {
      auto group = hn::Zero(d);
      EINLOOM_UNROLL for (int row = kGroup - 1; row >= 0; --row) {
        group = hn::Or(hn::ShiftLeft<8 * sizeof(Narrow)>(group),
                       hn::PromoteTo(d, hn::LoadU(narrow, rows + row * length + i)));
      }
      hn::StoreU(group, d, starts + (step / kGroup + 1) * length + i);
      if constexpr (kGroup == 4) {
        const auto excess = Int8Quads::multiply_add(hn::Set(d, 0x80808080), group, hn::Zero(d));
        hn::StoreU(hn::Sub(hn::LoadU(d, starts + i), excess), d, starts + i);
      }
    }
  }
}

template <class Ops, class Narrow>
constexpr Kernels grouped(DType operand) {
  return {.operand = operand,
          .sum = dtype_of<typename Ops::Element>(),
          .lanes = Ops::kLanes,
          .tile_rows = Ops::kTileRows,
          .tile_columns = Ops::kTileColumns,
          .cycles = BFloat16Pairs::kCycles,
          .tile = tile_kernel<Ops>,
          .group = 4 / sizeof(Narrow),
          .interleave_rhs = interleave<Narrow>};
}

constexpr Kernels kBFloat16 = grouped<BFloat16Pairs, std::uint16_t>(DType::BFloat16);
constexpr Kernels kInt8 = grouped<Int8Quads, std::uint8_t>(DType::Int8);

}  // namespace
#endif

const Kernels* find_grouped_kernels([[maybe_unused]] DType operand) {
#if HWY_TARGET == HWY_AVX3
  if (operand == DType::BFloat16 && __builtin_cpu_supports("avx512bf16")) return &kBFloat16;
  if (operand == DType::Int8 && __builtin_cpu_supports("avx512vnni")) return &kInt8;
#endif
  return nullptr;
}

}  // namespace einloom::cpu::contract::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace einloom::cpu::contract {

HWY_EXPORT(find_grouped_kernels);

const Kernels* grouped_kernels_for(DType operand, DType sum) {
  const Kernels* kernels = HWY_DYNAMIC_DISPATCH(find_grouped_kernels)(operand);
  return kernels != nullptr && kernels->sum == sum ? kernels : nullptr;
}

}  // namespace einloom::cpu::contract
#endif
