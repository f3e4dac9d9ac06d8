#include "einloom/backend/reference/fft.h"

#include <complex>
#include <numbers>

#include "einloom/backend/reference/elements.h"
#include "einloom/prim/fft.h"

namespace einloom::reference {

HostKernel fft_kernel(const BoundCall& bound) {
  return [call = bound.call, extents = bound.extents, in = bound.inputs[0], out = bound.outputs[0]](
             Pointers inputs, Pointers outputs) {
    using Complex = std::complex<double>;
    const auto& fft = static_cast<const prim::Fft&>(*call.primitive);
    const int from = fft.axis;
    const int to = fft.result_factor(extents.size());
    const double turn =
        (fft.is_forward() ? -2 : 2) * std::numbers::pi / static_cast<double>(fft.length);
    Extents lines = extents;
    lines[from] = lines[to] = 1;
    Extents point(extents.size());
    do {
      Extents source = point;
      Extents target = point;
      for (Index k = 0; k < extents[to]; ++k) {
        target[to] = k;
        Complex sum;
        for (Index j = 0; j < extents[from]; ++j) {
          source[from] = j;
          const bool has_mirror =
              fft.kind == prim::Fft::Kind::RealBackward && j > 0 && 2 * j != fft.length;
          sum += read<Complex>(in, inputs[0], source) *
                 std::polar(has_mirror ? 2.0 : 1.0, turn * static_cast<double>(j * k % fft.length));
        }
        write(out, outputs[0], target, sum * fft.scale);
      }
    } while (next_position(point, lines));
  };
}

}  // namespace einloom::reference
