#pragma once

#include <cstdint>

#include "einloom/ir/primitive.h"

namespace einloom::prim {

/// `scale` times the discrete Fourier transform along one axis. Its factors are the operand's axes,
/// of which that one is whole, and for the real kinds one more: the result's axis.
class Fft final : public Primitive {
 public:
  enum class Kind : std::uint8_t {
    Forward,       ///< With exp(-2πi·jk/n).
    Backward,      ///< With exp(+2πi·jk/n).
    RealForward,   ///< From n real numbers to the first n/2 + 1 frequencies.
    RealBackward,  ///< The other way, taking the spectrum as Hermitian.
  };

  Fft(Kind kind, int axis, Index length, double scale)
      : kind(kind), axis(axis), length(length), scale(scale) {}
  std::string_view name() const override { return "fft"; }
  /// For factors of these extents, by the convention of 5 n log₂ n a line, or half that if real.
  double flops(const Extents& extents) const;

  bool is_real() const { return kind == Kind::RealForward || kind == Kind::RealBackward; }
  bool is_forward() const { return kind == Kind::Forward || kind == Kind::RealForward; }
  /// The factor along which the result's entries lie, given how many factors there are.
  int result_factor(std::size_t count) const {
    return is_real() ? static_cast<int>(count) - 1 : axis;
  }

  const Kind kind;
  const int axis;
  const Index length;  ///< n.
  const double scale;

 private:
  Gradient gradient(const Backward& backward, int operand) const override;
};

/// Transforms dimension `from` of `x`, whose type suits `kind`, into dimension `to`. `shape` has
/// `to` and the other dimensions of `x`, in any order.
Tensor fft(const Tensor& x, Fft::Kind kind, const Dimension& from, const Dimension& to,
           const Shape& shape, double scale);

}  // namespace einloom::prim
