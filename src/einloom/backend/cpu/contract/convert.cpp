#include "einloom/backend/cpu/contract/convert.h"

#include <algorithm>

#include "einloom/base/element.h"
#include "einloom/base/memory.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "einloom/backend/cpu/contract/convert.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace einloom::cpu::contract::HWY_NAMESPACE {

template <class From, class To>
void convert(const std::byte* HWY_RESTRICT from, std::byte* HWY_RESTRICT to, Index count) {
  // The padding of a packed box holds any byte, and a bool must not.
  using Stored = std::conditional_t<std::is_same_v<From, bool>, std::uint8_t, From>;
  for (Index i = 0; i < count; ++i) {
    const auto value = static_cast<From>(reinterpret_cast<const Stored*>(from)[i]);
    reinterpret_cast<To*>(to)[i] = convert_element<To>(value);
  }
}

template <class To, class... From>
Conversion::Step step_into(DType from, DType to) {
  Conversion::Step step = nullptr;
  if (same_bits(to, dtype_of<To>()))
    ((step = from == dtype_of<From>() ? convert<From, To> : step), ...);
  return step;
}

// Vector code for the pairs that NumPy's promotion and the kernels' types lead to; otherwise null.
Conversion::Step common_step(DType from, DType to) {
  using std::int16_t, std::int32_t, std::int64_t, std::int8_t, std::uint16_t, std::uint8_t;
  for (const auto find :
       {step_into<float, bool, int8_t, uint8_t, Float16, BFloat16, double>,
        step_into<double, int32_t, int64_t, float>, step_into<Float16, float, double>,
        step_into<BFloat16, float, double>, step_into<bool, float>,
        step_into<int32_t, int8_t, uint8_t, int16_t, uint16_t>, step_into<int8_t, std::uint32_t>,
        step_into<int16_t, std::uint32_t>, step_into<std::complex<float>, float>}) {
    if (const Conversion::Step step = find(from, to)) return step;
  }
  return nullptr;
}

}  // namespace einloom::cpu::contract::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace einloom::cpu::contract {
namespace {

HWY_EXPORT(common_step);

// Holds every value of T, so a conversion through it gives what a direct one would.
template <class T>
using Widest =
    std::conditional_t<std::is_integral_v<T>,
                       std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>,
                       std::conditional_t<ComplexElement<T>, std::complex<double>, double>>;

}  // namespace

Conversion::Conversion(DType from, DType through, DType to)
    : from_bytes_(size_of(from)), to_bytes_(size_of(to)) {
  if (from == to && through == accumulator_type(from)) return;
  append(from, through);
  append(through, to);
}

void Conversion::append(DType from, DType to) {
  if (same_bits(from, to)) return;
  if (const Step step = HWY_DYNAMIC_DISPATCH(common_step)(from, to)) return steps_.push_back(step);
  // Two steps need a third as many functions as one for every pair would.
  visit_dtype(from, [&]<class From>(From) {
    using Wide = Widest<From>;
    if (from != dtype_of<Wide>()) steps_.push_back(HWY_NAMESPACE::convert<From, Wide>);
    if (to == dtype_of<Wide>()) return;
    visit_dtype(to, [&]<class To>(To) { steps_.push_back(HWY_NAMESPACE::convert<Wide, To>); });
  });
}

void Conversion::operator()(const std::byte* from, std::byte* to, Index count) const {
  if (steps_.size() == 1) return steps_[0](from, to, count);
  constexpr Index kPiece = 256;  // Both buffers stay in L1.
  alignas(kAlignment) std::byte buffers[2][kPiece * sizeof(std::complex<double>)];
  for (Index done = 0; done < count; done += kPiece) {
    const std::byte* input = from + done * from_bytes_;
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      std::byte* output = i + 1 == steps_.size() ? to + done * to_bytes_ : buffers[i % 2];
      steps_[i](input, output, std::min(kPiece, count - done));
      input = output;
    }
  }
}

}  // namespace einloom::cpu::contract
#endif
