// Reduces every contraction to plain products and copies, which contract/ then schedules.

#include "einloom/backend/cpu/contraction.h"

#include <algorithm>
#include <complex>
#include <cstdlib>
#include <utility>

#include "einloom/backend/cpu/contract/grid.h"
#include "einloom/backend/cpu/contract/stream.h"
#include "einloom/base/element.h"
#include "einloom/base/memory.h"

namespace einloom::cpu {
namespace contract {
namespace {

// The most memory for an operand that has been summed over its own loops.
constexpr double kPresumBytes = 4 << 20;

std::unique_ptr<Stage> plan_product(Problem problem);

std::unique_ptr<Stage> plan_grid(const Problem& problem) {
  const Machine machine = Machine::current();
  return make_grid(best_schedule(problem, machine), machine);
}

// Stands a single number in for one operand.
class WithConstant final : public Stage {
 public:
  WithConstant(Side side, Index value, DType type, std::unique_ptr<Stage> stage)
      : side_(side), stage_(std::move(stage)) {
    visit_dtype(type, [&]<class T>(T) { new (constant_) T(convert_element<T>(value)); });
  }

  void run(const std::byte* lhs, const std::byte* rhs, std::byte* out) const override {
    stage_->run(side_ == kLhs ? constant_ : lhs, side_ == kRhs ? constant_ : rhs, out);
  }

 private:
  alignas(std::complex<double>) std::byte constant_[sizeof(std::complex<double>)];
  Side side_;
  std::unique_ptr<Stage> stage_;
};

// Complex numbers add part by part. As products with 1 + 0i, an infinite part would give NaN.
void sum_parts_separately(Problem& problem) {
  DType& from = problem.types[kLhs];
  DType& to = problem.types[kOut];
  if (!is_complex(problem.accumulator) || (is_complex(from) && !is_complex(to))) return;
  problem.accumulator = real_type(problem.accumulator);
  if (!is_complex(from)) return;
  for (Loop& loop : problem.loops) loop.stride = {2 * loop.stride[kLhs], 0, 2 * loop.stride[kOut]};
  problem.loops.push_back({2, {1, 0, 1}});
  from = real_type(from);
  to = real_type(to);
}

// A sum of lhs alone is its product with a constant: the number of times that each element counts.
std::unique_ptr<Stage> plan_sum(Problem problem) {
  if (std::ranges::none_of(problem.loops, &Loop::is_summed)) {
    merge_loops(problem.loops);
    problem.is_copy = true;
    return plan_grid(problem);
  }
  Index repeats = 1;
  for (Loop& loop : problem.loops) {
    if (loop.stride == Offsets{}) repeats *= std::exchange(loop.extent, 1);
  }
  sum_parts_separately(problem);
  merge_loops(problem.loops);
  problem.types[kRhs] = problem.accumulator;
  return std::make_unique<WithConstant>(kRhs, repeats, problem.accumulator, plan_grid(problem));
}

std::unique_ptr<Stage> plan_zeros(Problem problem) {
  std::erase_if(problem.loops, [](const Loop& loop) { return loop.is_summed(); });
  for (Loop& loop : problem.loops) loop.stride = {0, 0, loop.stride[kOut]};
  const DType type = problem.types[kOut];
  problem.types[kLhs] = type;
  problem.accumulator = accumulator_type(type);
  return std::make_unique<WithConstant>(kLhs, 0, type, plan_sum(std::move(problem)));
}

Side other_operand(Side side) { return side == kLhs ? kRhs : kLhs; }

bool is_own_sum(const Loop& loop, Side side) {
  return loop.is_summed() && loop.stride[other_operand(side)] == 0;
}

// Sums one operand over the loops that only it has, and multiplies by the result.
class Presum final : public Stage {
 public:
  Presum(Problem problem, Side side) : side_(side) {
    std::vector<Loop> shared = problem.loops;
    std::erase_if(shared, [&](const Loop& loop) { return is_own_sum(loop, side); });
    std::vector<Loop> dense = shared;
    bytes_ = make_dense(dense, side) * size_of(problem.accumulator);

    Problem sum{{}, {problem.types[side], {}, problem.accumulator}, problem.accumulator};
    for (const Loop& loop : problem.loops) {
      if (is_own_sum(loop, side)) sum.loops.push_back({loop.extent, {loop.stride[side], 0, 0}});
    }
    for (std::size_t i = 0; i < shared.size(); ++i) {
      const Offsets stride{shared[i].stride[side], 0, dense[i].stride[side]};
      if (stride[kLhs] != 0) sum.loops.push_back({shared[i].extent, stride});
    }
    sum_ = plan_sum(std::move(sum));
    problem.loops = std::move(dense);
    problem.types[side] = problem.accumulator;
    product_ = plan_product(std::move(problem));
  }

  void run(const std::byte* lhs, const std::byte* rhs, std::byte* out) const override {
    const Block sums = allocate(bytes_, "a summed operand");
    const std::byte*& operand = side_ == kLhs ? lhs : rhs;
    sum_->run(operand, nullptr, sums.get());
    operand = sums.get();
    product_->run(lhs, rhs, out);
  }

 private:
  Side side_;
  Index bytes_;
  std::unique_ptr<Stage> sum_;
  std::unique_ptr<Stage> product_;
};

// Runs a problem in slices of `length` along a loop that is not summed.
class Sliced final : public Stage {
 public:
  Sliced(Problem problem, std::size_t axis, Index length) {
    Loop& loop = problem.loops[axis];
    const Index rest = loop.extent % length;
    count_ = loop.extent / length;
    for (const Side side : kSides) {
      stride_[side] = loop.stride[side] * length * size_of(problem.types[side]);
    }
    loop.extent = length;
    slice_ = plan_product(problem);
    loop.extent = rest;
    if (rest > 0) last_ = plan_product(problem);
  }

  void run(const std::byte* lhs, const std::byte* rhs, std::byte* out) const override {
    for (Index i = 0; i < count_ + (last_ ? 1 : 0); ++i) {
      (i < count_ ? slice_ : last_)
          ->run(lhs + i * stride_[kLhs], rhs + i * stride_[kRhs], out + i * stride_[kOut]);
    }
  }

 private:
  Index count_;
  Offsets stride_;
  std::unique_ptr<Stage> slice_;
  std::unique_ptr<Stage> last_;
};

// Null if the operand has no loops of its own, or if no slicing makes room for its sums.
std::unique_ptr<Stage> plan_presum(const Problem& problem, Side side) {
  bool has_own_sum = false;
  double bytes = size_of(problem.accumulator);
  double smallest_bytes = bytes;
  const Loop* outermost = nullptr;
  for (const Loop& loop : problem.loops) {
    has_own_sum |= is_own_sum(loop, side);
    if (is_own_sum(loop, side) || loop.stride[side] == 0) continue;
    bytes *= loop.extent;
    if (loop.is_summed()) {
      smallest_bytes *= loop.extent;
    } else if (!outermost || std::abs(loop.stride[side]) > std::abs(outermost->stride[side])) {
      outermost = &loop;
    }
  }
  if (!has_own_sum || smallest_bytes > kPresumBytes) return nullptr;
  if (bytes <= kPresumBytes) return std::make_unique<Presum>(problem, side);
  const auto length = static_cast<Index>(outermost->extent * kPresumBytes / bytes);
  return std::make_unique<Sliced>(problem, outermost - problem.loops.data(),
                                  std::max<Index>(length, 1));
}

std::unique_ptr<Stage> plan_product(Problem problem) {
  merge_loops(problem.loops);
  for (const Side side : {kLhs, kRhs}) {
    if (auto stage = plan_presum(problem, side)) return stage;
  }
  if (auto stage = plan_stream(problem, Machine::current())) return stage;
  return plan_grid(problem);
}

}  // namespace
}  // namespace contract

class ContractionPlan::Kernel {
 public:
  explicit Kernel(const Contraction& contraction) {
    using namespace contract;
    Problem problem{{},
                    {contraction.lhs, contraction.rhs.value_or(contraction.lhs), contraction.out},
                    contraction.accumulator};
    Extents extents;
    for (const auto& [extent, lhs, rhs, out] : contraction.loops) {
      if (extent == 0 && out != 0) return;
      problem.loops.push_back({extent, {lhs, contraction.rhs ? rhs : 0, out}});
      extents.push_back(extent);
    }
    // The count also refuses a nest that has more points than 63 bits can number.
    if (einloom::element_count(extents) == 0) {
      stage_ = plan_zeros(std::move(problem));
      return;
    }
    origin_ = walk_forwards(problem.loops);
    for (const Side side : kSides) origin_[side] *= size_of(problem.types[side]);
    stage_ = contraction.rhs ? plan_product(std::move(problem)) : plan_sum(std::move(problem));
  }

  void run(const std::byte* lhs, const std::byte* rhs, std::byte* out) const {
    using namespace contract;
    if (stage_) stage_->run(lhs + origin_[kLhs], rhs + origin_[kRhs], out + origin_[kOut]);
  }

 private:
  contract::Offsets origin_{};
  std::unique_ptr<contract::Stage> stage_;  // Null if out is empty.
};

ContractionPlan::ContractionPlan(const Contraction& contraction)
    : kernel_(std::make_shared<Kernel>(contraction)) {}

void ContractionPlan::run(const void* lhs, const void* rhs, void* out) const {
  kernel_->run(static_cast<const std::byte*>(lhs), static_cast<const std::byte*>(rhs),
               static_cast<std::byte*>(out));
}

}  // namespace einloom::cpu
