#include "einloom/backend/reference/fft.h"

#include <complex>
#include <numbers>
#include <numeric>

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
      const auto start = [&](const StridedAccess& access) {
        return std::inner_product(point.begin(), point.end(), access.strides.begin(), Index{0});
      };
      for (Index k = 0; k < extents[to]; ++k) {
        Complex sum;
        for (Index j = 0; j < extents[from]; ++j) {
          const Complex term = visit_dtype(in.dtype, [&]<class T>(T) {
            return convert_element<Complex>(
                static_cast<const T*>(inputs[0])[start(in) + j * in.strides[from]]);
          });
          const bool has_mirror =
              fft.kind == prim::Fft::Kind::RealBackward && j > 0 && 2 * j != fft.length;
          sum += term *
                 std::polar(has_mirror ? 2.0 : 1.0, turn * static_cast<double>(j * k % fft.length));
        }
        visit_dtype(out.dtype, [&]<class T>(T) {
          static_cast<T*>(outputs[0])[start(out) + k * out.strides[to]] =
              convert_element<T>(sum * fft.scale);
        });
      }
    } while (next_position(point, lines));
  };
}

}  // namespace einloom::reference
