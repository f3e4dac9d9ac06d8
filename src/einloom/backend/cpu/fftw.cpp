#include "einloom/backend/cpu/fftw.h"

#include "einloom/base/fail.h"

#ifdef EINLOOM_HAS_FFTW

#include <fftw3.h>
#include <pthread.h>

#include <mutex>

namespace einloom::cpu {
namespace {

// FFTW's planner isn't thread-safe; running a plan is. A fork waits for it, or the child would
// inherit it locked.
std::mutex& planner_mutex() {
  static std::mutex mutex;
  constexpr auto kUnlock = +[] { mutex.unlock(); };
  [[maybe_unused]] static const int status = pthread_atfork([] { mutex.lock(); }, kUnlock, kUnlock);
  return mutex;
}

// FFTW names its functions by precision.
template <class Real, auto plan_dft, auto plan_r2c, auto plan_c2r, auto dft, auto r2c, auto c2r,
          auto destroy>
LineTransform plan_with(const prim::Fft& fft, Index lines, LineStrides in, LineStrides out,
                        Index parts) {
  using Complex = Real[2];
  using Kind = prim::Fft::Kind;
  const fftw_iodim64 line{fft.length / parts, in.entry, out.entry * parts};
  const fftw_iodim64 batch[]{{parts, line.n * in.entry, out.entry}, {lines, in.line, out.line}};
  // Estimated plans are the same in every run, and so are their results. They touch no array.
  alignas(64) Complex from[4];
  alignas(64) Complex to[4];
  const Kind kind = fft.kind;
  const auto make = [&] {
    const std::scoped_lock lock(planner_mutex());
    if (kind == Kind::RealForward) return plan_r2c(1, &line, 2, batch, from[0], to, FFTW_ESTIMATE);
    if (kind == Kind::RealBackward) return plan_c2r(1, &line, 2, batch, from, to[0], FFTW_ESTIMATE);
    return plan_dft(1, &line, 2, batch, from, to, fft.is_forward() ? FFTW_FORWARD : FFTW_BACKWARD,
                    FFTW_ESTIMATE);
  };
  const std::shared_ptr<std::remove_pointer_t<decltype(make())>> plan(make(), [](auto* done) {
    const std::scoped_lock lock(planner_mutex());
    destroy(done);
  });
  if (!plan) fail("fft: FFTW has no plan for a length of {}", fft.length);
  return [plan, kind](void* source, void* target) {
    if (kind == Kind::RealForward)
      return r2c(plan.get(), static_cast<Real*>(source), static_cast<Complex*>(target));
    if (kind == Kind::RealBackward)
      return c2r(plan.get(), static_cast<Complex*>(source), static_cast<Real*>(target));
    return dft(plan.get(), static_cast<Complex*>(source), static_cast<Complex*>(target));
  };
}

LineTransform plan_batch(const prim::Fft& fft, bool is_double, Index lines, LineStrides in,
                         LineStrides out, Index parts) {
  if (is_double) {
    return plan_with<double, fftw_plan_guru64_dft, fftw_plan_guru64_dft_r2c,
                     fftw_plan_guru64_dft_c2r, fftw_execute_dft, fftw_execute_dft_r2c,
                     fftw_execute_dft_c2r, fftw_destroy_plan>(fft, lines, in, out, parts);
  }
  return plan_with<float, fftwf_plan_guru64_dft, fftwf_plan_guru64_dft_r2c,
                   fftwf_plan_guru64_dft_c2r, fftwf_execute_dft, fftwf_execute_dft_r2c,
                   fftwf_execute_dft_c2r, fftwf_destroy_plan>(fft, lines, in, out, parts);
}

// Given a vector's worth of lines of this length, FFTW picks its longest kernel. That outgrows the
// instruction cache, and has been seen to run four times slower than two short ones.
constexpr Index kOversizedKernel = 128;

}  // namespace

LineTransform plan_lines(const prim::Fft& fft, bool is_double, Index lines, LineStrides in,
                         LineStrides out, Index parts) {
  const Index width = is_double ? 16 : 8;
  const bool are_aligned =
      in.line * width % kLineAlignment == 0 && out.line * width % kLineAlignment == 0;
  const Index step = are_aligned ? 1 : 2;
  if (fft.is_real() || fft.length != kOversizedKernel * parts || lines % step != 0)
    return plan_batch(fft, is_double, lines, in, out, parts);
  return [=, few = plan_batch(fft, is_double, step, in, out, parts)](void* source, void* target) {
    for (Index line = 0; line < lines; line += step) {
      few(static_cast<std::byte*>(source) + line * in.line * width,
          static_cast<std::byte*>(target) + line * out.line * width);
    }
  };
}

}  // namespace einloom::cpu

#else

einloom::cpu::LineTransform einloom::cpu::plan_lines(const prim::Fft&, bool, Index, LineStrides,
                                                     LineStrides, Index) {
  fail(
      "fft: Einloom was built without FFTW. Install libfftw3-dev (conda-forge: fftw), and "
      "rebuild.");
}

#endif
