#pragma once

#include <cstddef>
#include <vector>

#include "einloom/prim/fft.h"

namespace einloom::cpu::fft {

/// A gather of complex lines that lie side by side, which also takes the first step of their
/// transform: entry 8k + j of a line's is entry k of that of its j-th eighth.
///
/// Across such lines the step needs no shuffles, and hides behind the copy. FFTW then has one
/// short kernel to run instead of two strided ones, which takes half the time.
class Decimation {
 public:
  static constexpr Index kRadix = 8;

  static bool suits(const prim::Fft& fft);

  Decimation(const prim::Fft& fft, bool is_double);

  /// A pitch is the number of elements from one entry of a line to the next.
  void gather(const std::byte* from, Index from_pitch, std::byte* to, Index to_pitch,
              Index lines) const;

  struct Table {
    bool is_forward;
    bool is_double;
    std::vector<double> twiddles;  // The cosine and sine of 2π·ij/n, by entry i and then by part j.
  };

 private:
  Table table_;
};

}  // namespace einloom::cpu::fft
