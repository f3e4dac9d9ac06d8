// The points are numbered twice over: by the loops that reductions keep, and by those that threads
// walk along. A loop that reduces nothing keeps none.

#include <algorithm>
#include <bit>

#include "einloom/backend/cuda/plan/loop.h"
#include "einloom/prim/scalar_math.h"
#include "einloom/program/loop_order.h"

namespace einloom::cuda {
namespace {

constexpr Index kStreamThreads = 256;
// A longer serial sum would lose digits.
constexpr Index kMostTermsPerThread = 4096;

Index power_above(Index count) { return static_cast<Index>(std::bit_ceil<std::uint64_t>(count)); }

class Stream {
 public:
  Stream(Recipe& recipe, const PlacedLoop& placed)
      : recipe_(recipe),
        placed_(placed),
        loop_(placed.loop),
        inner_(static_cast<int>(loop_.extents.size()) - 1),
        extents_(loop_.extents),
        writer_(placed.name(), "scalar.cuh", static_cast<double>(element_count(extents_))) {
    const auto reduction = std::ranges::find_if(
        loop_.outputs, [](const LoopOutput& output) { return output.combiner.has_value(); });
    reduces_ = reduction != loop_.outputs.end();
    for (const int loop : loops_from(0, extents_)) {
      (reduces_ && reduction->strides[loop] != 0 ? kept_ : walked_).push_back(loop);
    }
    keeps_inner_ = !kept_.empty() && kept_.back() == inner_;
    if (element_count(extents_) > kTinyKernel) {
      choose_vectors();
      choose_threads();
    } else if (reduces_) {
      walkers_ = 32;
    }
  }

  void plan() {
    const Index keepers = kStreamThreads / walkers_;
    const Index kept_blocks = divide_up(count_of(extents_, kept_), keepers);
    const Index length = count_of(extents_, walked_);
    const Index chunk = round_up(divide_up(length, count_parts(kept_blocks)), walkers_ * unrolled_);
    parts_ = divide_up(length, chunk);
    writer_.line("const Count kept = blockIdx.x % {} * {} + threadIdx.x {} {};",
                 writer_.count(kept_blocks), keepers, keeps_inner_ ? "%" : "/",
                 keeps_inner_ ? keepers : walkers_);
    writer_.line("const int walker = threadIdx.x {} {};", keeps_inner_ ? "/" : "%",
                 keeps_inner_ ? keepers : walkers_);
    writer_.line("const Count part = blockIdx.x / {};", writer_.count(kept_blocks));
    writer_.line("const bool is_kept = kept < {};", writer_.count(count_of(extents_, kept_)));
    writer_.line("const Count end = is_kept ? least((part + 1) * {}, {}) : 0;",
                 writer_.count(chunk), writer_.count(length));
    for_each_reduction([&](int i, Combiner combiner) {
      writer_.line("Pack<{}, {}> total{};", name_of(sum_type(i)), vector_, i);
      writer_.open_unrolled("v", vector_);
      writer_.line(
          "total{}[v] = {}; }}", i,
          literal(identity_of(combiner, loop_.steps[loop_.outputs[i].step].dtype), sum_type(i)));
    });
    writer_.line(
        "#pragma unroll 1\nfor (Count first = part * {} + walker; first < end; first += {}) {{",
        writer_.count(chunk), walkers_ * unrolled_);
    write_loads();
    write_points();
    writer_.line("{}}}", chunk == walkers_ * unrolled_ && !reduces_ ? "break;\n" : "");

    std::vector<PlacedLoop> mergers;
    for_each_reduction([&](int i, Combiner combiner) {
      if (parts_ > 1) mergers.push_back(merger(i, combiner));
      write_total(i, combiner, parts_ > 1 ? &mergers.back() : nullptr);
    });
    writer_.launch(recipe_, kept_blocks * parts_, kStreamThreads);
    for (PlacedLoop& loop : mergers) plan_loop(recipe_, std::move(loop));
  }

 private:
  // The largest operand moves 16 bytes at a time if it can.
  void choose_vectors() {
    const Extents* largest = footprints_of(loop_)[0].strides;
    std::optional<Operand> operand;
    for (const ScalarStep& step : loop_.steps) {
      if (&step.strides == largest) operand = placed_.input_of(step);
      if (step.kind == ScalarStep::Kind::Load)
        streams_ +=
            2 * count_of(extents_, moving_loops(extents_, step.strides)) > element_count(extents_);
    }
    for (std::size_t i = 0; i < loop_.outputs.size(); ++i) {
      if (&loop_.outputs[i].strides == largest) operand = placed_.outputs[i];
    }
    vector_ = std::min(16 / size_of(operand.value().dtype), 8);
    while (vector_ > 1 && !operand.value().packs(extents_, inner_, vector_)) vector_ /= 2;
    extents_[inner_] /= vector_;
  }

  void choose_threads() {
    const Index kept = count_of(extents_, kept_);
    const Index length = count_of(extents_, walked_);
    // A thread takes several vectors only if that leaves enough threads to fill the GPU.
    const Index spare = kept * length / (recipe_.target.multiprocessors * 1024);
    const Index each = std::clamp<Index>(spare, 1, 4);
    if (keeps_inner_) {
      const Index most = kStreamThreads / std::min<Index>(32, power_above(kept));
      const Index enough = divide_up(recipe_.target.multiprocessors * 1024, kept);
      walkers_ = std::min({most, power_above(divide_up(length, each)), power_above(enough)});
    } else if (reduces_) {
      walkers_ =
          std::min(power_above(std::max(divide_up(length, each), std::min<Index>(length, 8))),
                   kStreamThreads);
    }
    const Index in_flight =
        std::clamp<Index>((reduces_ ? 8 : 16 / vector_) / std::max<Index>(streams_, 1), 1, 4);
    unrolled_ = std::min({in_flight, divide_up(length, walkers_), reduces_ ? in_flight : each});
  }

  Index count_parts(Index kept_blocks) const {
    const Index length = count_of(extents_, walked_);
    const Index passes = divide_up(length, walkers_ * unrolled_);
    if (!reduces_) return passes;
    constexpr Index kPassesWorthALaunch = 8;
    const Index wanted = 4 * recipe_.target.multiprocessors;
    const bool starves = 2 * kept_blocks < wanted && passes > kPassesWorthALaunch;
    return std::max(starves ? std::min(wanted / kept_blocks, passes) : 1,
                    divide_up(length, walkers_ * kMostTermsPerThread));
  }

  template <class Visit>
  void for_each_reduction(Visit visit) {
    for (int i = 0; i < std::ssize(loop_.outputs); ++i) {
      if (const std::optional<Combiner> combiner = loop_.outputs[i].combiner) visit(i, *combiner);
    }
  }
  DType sum_type(int output) const {
    return accumulator_type(loop_.steps[loop_.outputs[output].step].dtype);
  }
  static std::string merge(Combiner combiner) {
    return fmt::format("Combine<ScalarFunction{{{}}}>()",
                       static_cast<int>(scalar_math::function_of(combiner)));
  }

  // Of the first element of a vector.
  std::string offset(Extents strides, bool is_walking = true) {
    writer_.cover(loop_.extents, strides);
    strides[inner_] *= vector_;
    const std::string kept = writer_.offset("kept", extents_, strides, kept_);
    return is_walking ? kept + " + " + writer_.offset("walked", extents_, strides, walked_) : kept;
  }

  // What `load` and `store` take before the pack.
  std::string address(const Operand& operand, bool is_walking = true) {
    std::string text =
        fmt::format("{} + ({})", writer_.pointer(operand), offset(operand.strides, is_walking));
    if (vector_ > 1 && operand.packs(loop_.extents, inner_, vector_)) return text;
    return text + ", " + (vector_ == 1 ? "0" : writer_.wide(operand.strides[inner_]));
  }

  void open_pass() {
    writer_.open_unrolled("u", unrolled_);
    writer_.line("const Count walked = first + u * {};\nif (u == 0 || walked < end) {{", walkers_);
  }

  // An output may be an input, so the compiler wouldn't move these loads ahead of the stores.
  void write_loads() {
    std::string loads;
    for (int i = 0; i < std::ssize(loop_.steps); ++i) {
      const ScalarStep& step = loop_.steps[i];
      if (step.kind != ScalarStep::Kind::Load) continue;
      writer_.line("Pack<{}, {}> x{}[{}];", name_of(step.dtype), vector_, i, unrolled_);
      loads += fmt::format("x{}[u] = load<{}>({});\n", i, vector_, address(placed_.input_of(step)));
    }
    open_pass();
    writer_.line("{}}}}}", loads);
  }

  void write_points() {
    open_pass();
    std::string results;
    std::string stores;
    for (int i = 0; i < std::ssize(loop_.outputs); ++i) {
      const auto& [step, strides, combiner] = loop_.outputs[i];
      const std::string_view type = name_of(placed_.outputs[i].dtype);
      if (combiner) {
        results += fmt::format("total{0}[v] = {1}(total{0}[v], widen(s{2}));\n", i,
                               merge(*combiner), step);
        continue;
      }
      writer_.line("Pack<{}, {}> y{};", type, vector_, i);
      results += fmt::format("y{}[v] = convert<{}>(s{});\n", i, type, step);
      stores += fmt::format("store({}, y{});\n", address(placed_.outputs[i]), i);
    }
    writer_.open_unrolled("v", vector_);
    write_steps(writer_, loop_, [&](int i) {
      const ScalarStep& step = loop_.steps[i];
      if (step.kind == ScalarStep::Kind::Load) return fmt::format("x{}[u][v]", i);
      return fmt::format("{} + v * {}", offset(step.strides),
                         writer_.signed_offset(step.strides[inner_]));
    });
    writer_.line("{}}}\n{}}}}}", results, stores);
  }

  // The loop that merges the parts' totals, which are its input.
  PlacedLoop merger(int output, Combiner combiner) {
    Extents extents = loop_.extents;
    for (const int loop : walked_) extents[loop] = 1;
    extents.push_back(parts_);
    const Operand totals =
        recipe_.scratch(sum_type(output), extents, joined({{inner_ + 1}, kept_}));
    Operand out = placed_.outputs[output];
    out.strides.push_back(0);
    return {{extents,
             {{ScalarStep::Kind::Load, totals.dtype, 0, totals.strides}},
             {{0, out.strides, combiner}}},
            {totals.place},
            {out}};
  }

  void write_total(int i, Combiner combiner, const PlacedLoop* merger) {
    Operand out = merger == nullptr ? placed_.outputs[i] : merger->input_of(merger->loop.steps[0]);
    std::string part = "0";
    if (merger != nullptr) {
      writer_.cover(merger->loop.extents, out.strides);
      part = "Offset(part) * " + writer_.signed_offset(out.strides.back());
      out.strides.pop_back();
    }
    const Index count = keeps_inner_ ? vector_ : 1;
    writer_.open_unrolled("v", vector_);
    writer_.line("if (v >= {1}) total{0}[0] = {2}(total{0}[0], total{0}[v]); }}", i, count,
                 merge(combiner));
    writer_.open_unrolled("v", count);
    writer_.line("const auto total = across_threads<{}, {}, {}>(total{}[v], {});",
                 keeps_inner_ ? kStreamThreads / walkers_ : 1,
                 keeps_inner_ ? kStreamThreads : walkers_, kStreamThreads, i, merge(combiner));
    writer_.line("if (is_kept && walker == 0) {}[{} + {} + v * {}] = convert<{}>(total); }}",
                 writer_.pointer(out), part, offset(out.strides, false),
                 writer_.signed_offset(out.strides[inner_]), name_of(out.dtype));
  }

  Recipe& recipe_;
  const PlacedLoop& placed_;
  const FusedLoop& loop_;
  int inner_;
  Extents extents_;  // In vectors.
  KernelWriter writer_;
  Loops kept_;
  Loops walked_;
  bool reduces_;
  bool keeps_inner_;
  Index streams_ = 0;  // The loads that aren't broadcast.
  Index vector_ = 1;
  Index walkers_ = kStreamThreads;  // The threads of a block that share a kept point.
  Index unrolled_ = 1;
  Index parts_ = 1;  // The blocks that share one.
};

}  // namespace

void plan_stream(Recipe& recipe, const PlacedLoop& placed) { Stream(recipe, placed).plan(); }

}  // namespace einloom::cuda
