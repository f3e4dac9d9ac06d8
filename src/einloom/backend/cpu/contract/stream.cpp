#include "einloom/backend/cpu/contract/stream.h"

#include <algorithm>
#include <optional>

#include "einloom/backend/cpu/contract/stream_kernels.h"
#include "einloom/backend/cpu/threads.h"
#include "einloom/base/box.h"
#include "einloom/base/interrupt.h"
#include "einloom/base/memory.h"

namespace einloom::cpu::contract {
namespace {

constexpr DType kStreamType = DType::Float32;
constexpr Index kLineFloats = kAlignment / sizeof(float);

// A smaller matrix isn't worth a second thread, and narrower rows keep their sums in registers.
constexpr Index kLeastElements = 1 << 16;
constexpr Index kLeastWidth = 256;
// With a shorter sum for each vector, copying the results would take much of the time.
constexpr Index kLeastTermsPerVector = 8;
// The sums of a strip of columns take half of L1, but a strip is long enough to be prefetched.
constexpr Index kStripSums = 6144;
constexpr Index kLeastStrip = 1024;
// Longer sums are cut into parts, so that their rounding error stays small.
constexpr Index kMostTerms = 2048;
// With fewer rows for each thread, adding up the threads' sums would cost as much as they save.
constexpr Index kLeastRows = 32;
constexpr Index kMostScratchFloats = 2 << 20;

// out[vectors, kept] = Σ other[vectors, summed] · matrix[summed, kept].
struct FewVectors {
  Side matrix;
  Side other;
  Loop vectors{1, {}};
  Loop summed{1, {}};
  Loop kept{1, {}};

  bool dots() const { return summed.stride[matrix] == 1; }
  const Loop& rows() const { return dots() ? kept : summed; }
  const Loop& columns() const { return dots() ? summed : kept; }
};

std::optional<FewVectors> as_few_vectors(const Problem& problem, Side matrix) {
  FewVectors product{matrix, matrix == kLhs ? kRhs : kLhs};
  for (const Loop& loop : problem.loops) {
    const bool in_matrix = loop.stride[matrix] != 0;
    Loop& place = loop.is_summed() ? product.summed : in_matrix ? product.kept : product.vectors;
    if (place.extent > 1 || (&place == &product.kept && loop.stride[product.other] != 0))
      return std::nullopt;
    place = loop;
  }
  return product.columns().stride[matrix] == 1 ? std::optional(product) : std::nullopt;
}

// An odd number of cache lines, so that the rows spread over the sets of a cache.
Index scratch_pitch(Index length) { return (divide_up(length, kLineFloats) | 1) * kLineFloats; }

// The vectors are copied as float32, and the sums of each part are added up into the result.
class Stream final : public Stage {
 public:
  Stream(const Problem& problem, const FewVectors& product, int threads)
      : product_(product),
        kernels_(stream_kernels_for(problem.types[product.matrix])),
        element_bytes_(size_of(problem.types[product.matrix])),
        vector_pitch_(scratch_pitch(product.summed.extent)),
        sum_pitch_(scratch_pitch(product.kept.extent)),
        parts_(divide_up(product.summed.extent, kMostTerms)) {
    const auto& [matrix, other, vectors, summed, kept] = product;
    if (product.dots()) {
      strips_ = std::min<Index>(kept.extent / kDottedRows,
                                round_up(divide_up(kept.extent * summed.extent, 1 << 20), threads));
    } else {
      strips_ = divide_up(kept.extent, std::max(kLeastStrip, kStripSums / vectors.extent));
      if (strips_ > 1) strips_ = std::min(round_up(strips_, threads), kept.extent / kLeastWidth);
      parts_ = std::max(parts_, std::min(divide_up(threads, strips_), summed.extent / kLeastRows));
    }
    pack_ = std::make_unique<ContractionPlan>(
        Contraction{{{vectors.extent, vectors.stride[other], 0, vector_pitch_},
                     {summed.extent, summed.stride[other], 0, 1}},
                    problem.types[other],
                    std::nullopt,
                    kStreamType,
                    kStreamType});
    total_ = std::make_unique<ContractionPlan>(
        Contraction{{{parts_, vectors.extent * sum_pitch_, 0, 0},
                     {vectors.extent, sum_pitch_, 0, vectors.stride[kOut]},
                     {kept.extent, 1, 0, kept.stride[kOut]}},
                    kStreamType,
                    std::nullopt,
                    kStreamType,
                    problem.types[kOut]});
  }

  Index scratch_floats() const {
    return product_.vectors.extent * (vector_pitch_ + parts_ * sum_pitch_);
  }

  void run(const std::byte* lhs, const std::byte* rhs, std::byte* out) const override {
    const Block scratch = allocate(scratch_floats() * Index{sizeof(float)}, "a product's sums");
    auto* const vectors = reinterpret_cast<float*>(scratch.get());
    float* const sums = vectors + product_.vectors.extent * vector_pitch_;
    const std::array operands{lhs, rhs};
    pack_->run(operands[product_.other], nullptr, vectors);
    parallel_for(parts_ * strips_, [&](Index task) {
      run_task(task / strips_, task % strips_, operands[product_.matrix], vectors, sums);
    });
    total_->run(sums, nullptr, out);
  }

 private:
  void run_task(Index part, Index strip, const std::byte* matrix, const float* vectors,
                float* sums) const {
    check_interrupt();
    const Side side = product_.matrix;
    const Index count = product_.vectors.extent;
    const Interval terms = split_interval({0, product_.summed.extent}, parts_, part);
    const Interval kept = whole_lines(strip);
    const bool dots = product_.dots();
    (dots ? kernels_.dot_rows
          : kernels_.weigh_rows)({.matrix = matrix + (terms.begin * product_.summed.stride[side] +
                                                      kept.begin * product_.kept.stride[side]) *
                                                         element_bytes_,
                                  .row_bytes = product_.rows().stride[side] * element_bytes_,
                                  .rows = (dots ? kept : terms).size(),
                                  .width = (dots ? terms : kept).size(),
                                  .vectors = vectors + terms.begin,
                                  .vector_pitch = vector_pitch_,
                                  .vector_count = count,
                                  .sums = sums + part * count * sum_pitch_ + kept.begin,
                                  .sum_pitch = sum_pitch_});
  }

  // The last strip takes the rest too.
  Interval whole_lines(Index strip) const {
    const Index unit = product_.dots() ? kDottedRows : kLineFloats;
    const auto [begin, end] = split_interval({0, product_.kept.extent / unit}, strips_, strip);
    return {begin * unit, strip + 1 == strips_ ? product_.kept.extent : end * unit};
  }

  FewVectors product_;
  StreamKernels kernels_;
  Index element_bytes_;
  Index vector_pitch_;
  Index sum_pitch_;
  Index parts_;   // Of the sums.
  Index strips_;  // Of what is kept.
  std::unique_ptr<ContractionPlan> pack_;
  std::unique_ptr<ContractionPlan> total_;
};

// With more, tiles were faster on AVX-512: they have enough arithmetic to hide their packing.
Index most_vectors(const FewVectors& product, DType type, const Machine& machine) {
  const Index bytes = product.summed.extent * product.kept.extent * size_of(type);
  if (bytes <= machine.l2) return is_half(type) ? 2 : 1;
  if (is_half(type) || product.dots()) return 8;
  return bytes > 8 * machine.l2 ? 32 : 2;
}

bool repays_streaming(const FewVectors& product, DType type, const Machine& machine) {
  const Index count = product.vectors.extent;
  // Method::Dot does as well with one vector.
  return count <= most_vectors(product, type, machine) && (count > 1 || !product.dots()) &&
         product.summed.extent * product.kept.extent >= kLeastElements &&
         product.rows().extent >= kLeastRows && product.columns().extent >= kLeastWidth &&
         product.summed.extent >= kLeastTermsPerVector * count;
}

}  // namespace

std::unique_ptr<Stage> plan_stream(const Problem& problem, const Machine& machine) {
  if (problem.loops.size() > 3 || problem.accumulator != kStreamType) return nullptr;
  for (const Side matrix : {kRhs, kLhs}) {
    const std::optional<FewVectors> product = as_few_vectors(problem, matrix);
    const DType type = problem.types[matrix];
    if (!product || !repays_streaming(*product, type, machine) ||
        stream_kernels_for(type).weigh_rows == nullptr)
      continue;
    auto stream = std::make_unique<Stream>(problem, *product, machine.threads);
    if (stream->scratch_floats() <= kMostScratchFloats) return stream;
  }
  return nullptr;
}

}  // namespace einloom::cpu::contract
