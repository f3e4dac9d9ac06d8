#include "einloom/prim/scalar_math.h"

#include <limits>
#include <numbers>

namespace einloom::scalar_math {

double erf_inverse(double x) {
  const double size = std::abs(x);
  if (size == 1) return x * std::numeric_limits<double>::infinity();
  if (!(size < 1)) return std::numeric_limits<double>::quiet_NaN();
  // This guess is within 12%, and each of Halley's steps triples the digits.
  double y = size < 0.5 ? size / (std::numbers::inv_sqrtpi * 2)
                        : std::sqrt(-std::log((1 - size) * (1 + size))) * 0.95;
  for (int step = 0; step < 8; ++step) {
    const double excess = size < 0.5 ? std::erf(y) - size : (1 - size) - std::erfc(y);
    const double newton = excess / (2 * std::numbers::inv_sqrtpi * std::exp(-y * y));
    y -= newton / (1 + y * newton);
  }
  return std::copysign(y, x);
}

std::complex<double> complex_power(std::complex<double> base, std::complex<double> exponent) {
  // As in NumPy, small whole exponents multiply, so that i² is exactly -1.
  constexpr double kLargestMultiplied = 100;
  if (exponent == 0.0) return 1;
  if (base == 0.0) {
    const double part = exponent.real() > 0 ? 0 : std::numeric_limits<double>::quiet_NaN();
    return {part, part};
  }
  const double whole = std::trunc(exponent.real());
  if (exponent != whole || std::abs(whole) >= kLargestMultiplied) return std::pow(base, exponent);
  std::complex<double> result = 1;
  for (int count = static_cast<int>(std::abs(whole)); count != 0; count /= 2) {
    if (count % 2 != 0) result *= base;
    base *= base;
  }
  return whole < 0 ? complex_divide({1, 0}, result) : result;
}

}  // namespace einloom::scalar_math
